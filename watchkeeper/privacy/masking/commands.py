"""Finds credentials on command lines. What a short option means depends on the program: `-p` is mostly no password."""

import re
from collections.abc import Iterable, Iterator

from watchkeeper.privacy.masking.scan import Scan, compiled
from watchkeeper.privacy.masking.shapes import Span, is_reference

# Between two words, in a shell or in a list of arguments.
_GAP = r"""(?:["']?,[ \t]{0,8}(?=["'])|(?:[ \t]|\\\r?\n){1,40}+)"""
_VALUE = r"""(?:"(?![,}\]])(?P<a>[^"\n]++)"|'(?P<b>[^'\n]++)'|["']?(?![,}\]-])(?P<c>[^\s"'`;|&<>\\]++))"""
_REST_OF_COMMAND = r"""(?:[^\n;|&"'`\\]++|\\\r?\n|"[^"\n]*+"|'[^'\n]*+'|["']|\\(?!n))*+"""
_OPTION_STARTS = r"""(?<![^\s"'])"""
_ONE_WORD = r"""[^\s;|&]{1,200}+"""


def _holding(sign: str) -> str:
    return rf"""(?=["']?[^\s"'{sign}]{{0,200}}+{sign})"""


def _option(short: str, *long: str) -> str:
    """All that stands before the option's value."""
    return _OPTION_STARTS + "(?:" + "|".join([rf"-{short}{_GAP}?", *(rf"--{name}(?:=|{_GAP})" for name in long)]) + ")"


_PASSWORD = _option(rf"p(?={_GAP}|=)=?", "password")
_LOGIN = _holding(":")
# The programs, and what leads up to a secret among their arguments.
_PROGRAMS: dict[str, tuple[str, ...]] = {
    "curl": (
        _option("[fiIkLsSv]{0,6}[uUE]", "user", "proxy-user", "cert") + _LOGIN,
        _option("[fiIkLsSv]{0,6}b", "cookie") + _holding("="),
    ),
    "http https xh": (_option("a", "auth") + _LOGIN,),
    "etcdctl grpcurl hey": (_option("[au]", "user") + _LOGIN,),
    "ab": (_option("[AP]") + _LOGIN,),
    # With a gap after it, -p prompts. The exceptions are the options of `find`, after a directory of such a name.
    "mysql mysqladmin mysqlcheck mysqldump mysqlimport mysqlpump mysqlsh mysqlshow mariadb mariadb-admin mariadb-dump"
    " 7z 7za 7zz rar unrar": (rf"{_OPTION_STARTS}-p(?!(?:rint[0f]?|erm|ath|rune)\b|{_GAP})",),
    "sshpass": (rf"\A{_GAP}(?:-v{_GAP})?[\"']?-p{_GAP}?",),
    "redis-cli valkey-cli keydb-cli redis-benchmark": (_option("a", "pass"), rf"\b(?i:auth){_GAP}"),
    "login": (_PASSWORD,),  # of docker, podman, helm, oc, az, cf...
    "mongo mongosh mongodump mongoexport mongoimport mongorestore cqlsh cypher-shell twine": (_PASSWORD,),
    "sqlcmd osql bcp ipmitool mosquitto_pub mosquitto_sub zip unzip": (_option("P"),),
    "ldapadd ldapdelete ldapmodify ldappasswd ldapsearch ldapwhoami": (_option("w"),),
    "smbclient rpcclient": (_option("U", "user") + _holding("%"),),
    "lftp": (_option("u") + _holding(","),),
    "sqlplus expdp impdp rman": (rf"""{_OPTION_STARTS}\w{{1,40}}/(?=[^\s/@]{{1,100}}+(?:[@\s]|\Z))""",),
    "ssh-keygen": (_option("[NP]"),),
    "openssl": (rf"{_OPTION_STARTS}(?:pass:|-k{_GAP})",),
    "htpasswd": (rf"\A{_GAP}-\w{{0,5}}b\w{{0,5}}(?:{_GAP}{_ONE_WORD}){{1,5}}{_GAP}",),
    "skopeo buildah podman": (_option("-(?:src-|dest-)?creds=?") + _LOGIN,),
    "configure config": (rf"\A{_GAP}set{_GAP}\S{{0,200}}(?i:secret_access_key|token|password){_GAP}",),
}
_LEADS = {program: leads for programs, leads in _PROGRAMS.items() for program in programs.split()}
# One pass over the words is three times as quick as a search for each program.
_ONLY_WORDS = re.sub(rb"[^\w-]", b" ", bytes(range(256)))

# These mean the same to every program.
_LONG_OPTION = (
    r"--(?<![\w-]--)(?!no-|ask-|with-)(?:[a-z\d]{1,20}-){0,3}"
    r"(?:pass(?:word|wd|phrase)?|requirepass|token|bearer|secret|(?:api|access|secret)-?key)"
    rf"(?:(?P<joined>=)|{_GAP}){_VALUE}"
)
_KEYSTORE_OPTION = rf"-(?<![\w-]-)(?:src|dest)?(?:store|key)pass{_GAP}{_VALUE}"
_PIPED_IN = (
    rf"(?:echo|printf)(?:{_GAP}(?:-n|['\"]?%s(?:\\n)?['\"]?))?{_GAP}{_VALUE}[ \t]{{0,8}}\|[ \t]{{0,8}}"
    r"(?:sudo -k?S\b|(?:sudo )?chpasswd|[^\n;|&]{0,200}?--(?:password-stdin|with-token))"
)


def in_commands(scan: Scan) -> Iterator[Span]:
    text = scan.text
    for program in _LEADS.keys() & text.encode(errors="replace").translate(_ONLY_WORDS).decode().split():
        name = re.escape(program)
        for command in compiled(rf"{name}(?<![\w.-]{name})(?:\.exe)?(?={_GAP})({_REST_OF_COMMAND})").finditer(text):
            for lead in _LEADS[program]:
                yield from _values(compiled(lead + _VALUE).finditer(command[1]), command.start(1))
    # After a gap, a plain word is more likely prose: "use --password to set it".
    options = compiled(_LONG_OPTION).finditer(text)
    yield from _values(o for o in options if o["joined"] or not compiled(r"[A-Za-z_-]+\W{0,2}").fullmatch(o["c"] or ""))
    yield from _values(compiled(_KEYSTORE_OPTION).finditer(text))
    yield from _values(scan.matches(_PIPED_IN, ("echo", "printf")))


def _values(options: Iterable[re.Match[str]], offset: int = 0) -> Iterator[Span]:
    for option in options:
        group = option.lastgroup or 0
        value = option[group]
        is_ports_or_ids = compiled(r"[\d.]+(?::\d+)+").fullmatch(value)
        if not (is_ports_or_ids or is_reference(value) or compiled(r"[^:]*:\$.*").fullmatch(value)):
            yield offset + option.start(group), offset + option.end(group)
