import json
from html import escape
from itertools import pairwise
from urllib.parse import quote, quote_plus

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watchkeeper.privacy.masking import Known, mask
from watchkeeper.privacy.masking.scan import Scan, compiled

# Made up, and joined to its prefixes at run time so that secret scanners pass over this file.
RANDOM = "q7Zx4Lm9Tb2Vc8Rk5Wd3"
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))


SECRETS = [
    *[("use {} here", prefix + RANDOM) for prefix in ("sk-", "sk-ant-api03-", "ghp_", "AIza", "xoxb-", "gsk_")],
    ("密钥是{}。", "sk-" + RANDOM),
    ("id {}", "AKIA" + "ABCDEFGHIJKLMNOP"),
    ("0123456789abcdef0123456789abcdef.{}", RANDOM[:16]),
    ("got {}", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
    ("Authorization: Bearer {}", RANDOM),
    ('"authorization": "Basic {}"', "dXNlcjpwYXNz"),
    ("before\n{}\nafter", f"{BEGIN}\n{RANDOM}\nab==\n{END}"),
    ("cut short: {}", f"{BEGIN}\n{RANDOM}\n{RANDOM}"),
    ("postgres://{}@db.example/app", "admin:p@ss"),
    ("https://{}@example.com/repo.git", RANDOM),
    ("http://localhost:3080/?token={}&page=2", "abc"),
    ("https://example.com/v1?alt=sse&key={}", RANDOM),
    ("https://example.com/f?X-Amz-Signature={}", RANDOM),
    ("https://hooks.slack.com/services/{}", f"T0/B0/{RANDOM}"),
    ("export DEEPSEEK_API_KEY={}\nnext", "plain"),
    ("DEEPSEEK_KEY={}", RANDOM),
    ("DB_PASSWORD='{}'", 'two "quoted" words'),
    ("password: {}", "hunter2"),
    ("密码：{}", "hunter2"),
    ('{{"apiKey": "{}", "n": 1}}', RANDOM),
    (r"{{\"access_token\": \"{}\"}}", RANDOM),
    ('{{"key": "run with API_TOKEN={}"}}', RANDOM),
    ("x-api-key: {}", RANDOM),
    ("Incorrect API key provided: {}", RANDOM),
    ("tool --api-key {} --fast", RANDOM),
    ("The password is {} for now", "hunter2"),
    ("密码是{}。", "hunter2"),
    ("Authorization: {}", RANDOM),
    ('DB_PASSWORD="{}" next', r"an \" inside"),
    *[("postgres://{}@db.example/app", login) for login in ("admin:a#b", "admin:a/b?c", "me@example.com:hunter")],
    ("root:{}@tcp(db:3306)/app", "hunter"),
    ("jdbc:oracle:thin:scott/{}@db:1521/app", "hunter"),
    ("Server=db;Uid=sa;Pwd={};", "hunter2"),
    ("curl -d 'user=me&pass={}' example.com", "hunter"),
    ("<password>{}</password>", "hunter"),
    ('get(url, auth=("me", "{}"))', "hunter"),
    ("Log in as admin with password {}.", "Hunter2024!"),
    ('Use the API key "{}", please', RANDOM),
    ("sudo -S true <<< '{}'", "hunter"),
    # Cut
    ("Connect to postgres://{}", "admin:hunt"),
    ('Set password="{}', "two wor"),
    # Escaped
    (r"first line\n{}\n", "sk-" + RANDOM),
    ("q=use%20{}", "sk-" + RANDOM),
    (r"postgres:\/\/{}@db.example\/app", "admin:hunter"),
    ("next=postgres%3A%2F%2F{}%40db.example", "admin%3Ahunter"),
    (r"https://example.com/?a=1\u0026token={}\u0026b=2", "abc"),
    ("&quot;password&quot;: &quot;{}&quot;", "hunter"),
    (r'"{{\\\"password\\\": \\\"{}\\\"}}"', "hunter"),
    ("a\\tb\nplain\n\nq=use%20{}\nplain\nc%20d", "sk-" + RANDOM),
    ('plain\ncurl \\\n  -s \\\r\n  -u \\"{}\\"\nplain', "me:hunter"),
    # Headers
    ("curl -H 'Cookie: {}' example.com", "sid=abc; theme=dark"),
    ("< set-cookie: {}; Path=/; HttpOnly", "sid=abc"),
    ('{{"Cookie": "{}"}}', "sid=abc"),
    # Command lines
    *[(f"curl {option} example.com", "me:hunter") for option in ("-u {}", "-u{}", "-sSu '{}'", "--user={}")],
    ("curl 'example.com/?a&b' \\\n  --proxy-user \"{}\"", "me:two words"),
    ('run(["curl", "-u", "{}", url])', "me:hunter"),
    (r'{{"command":"cd x\n/usr/bin/curl -u \"{}\" example.com"}}', "me:hunter"),
    ("curl -b '{}' example.com", "sid=abc"),
    ("http -a {} example.com", "me:hunter"),
    ("mysql -u root -p{} app", "hunter"),
    ("docker exec db mysqldump -uroot -p'{}' app", "two words"),
    ('sh -c "mysql -p{}"', "hunter"),
    ("mysql --password={} app", "hunter"),
    ("wget --http-password={} example.com", "hunter"),
    ("sshpass -p {} ssh -p 2222 host", "hunter"),
    ("SSHPASS={} sshpass -e ssh -p 2222 host", "hunter"),
    ("redis-cli -h cache -a {} ping", "hunter"),
    ("REDISCLI_AUTH={} redis-cli ping", "hunter"),
    ("docker login -u me -p {} registry.example", "hunter"),
    ("helm registry login --password {} registry.example", "hunter"),
    ("echo {} | docker login -u me --password-stdin", "hunter"),
    ("echo '{}' | sudo -S true", "two words"),
    ("mongosh -u me -p {}", "hunter"),
    ("sqlcmd -U sa -P {}", "hunter"),
    ("ldapsearch -D cn=me -w {}", "hunter"),
    ("smbclient //host/share -U {}", "me%hunter"),
    ("sqlplus scott/{}", "tiger@db"),
    ("unzip -P {} a.zip", "hunter"),
    ("openssl pkcs12 -passin pass:{} -in a.p12", "hunter"),
    ("keytool -list -storepass {}", "hunter"),
    ("htpasswd -bc users me {}", "hunter"),
    ("skopeo inspect --creds {} docker://a", "me:hunter"),
    ("aws configure set aws_secret_access_key {}", "hunter"),
    ("CREATE USER me IDENTIFIED BY '{}';", "hunter"),
    ("ALTER ROLE me WITH PASSWORD '{}';", "hunter"),
    ("machine example.com login me password {}", "hunter2"),
]


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_the_secret_goes_and_the_rest_stays(template, secret):
    masked = mask(template.format(secret))
    assert masked == template.format("[masked]")
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "The bearer token in the request is invalid. The key: patience. Token: expired",
        "task-0123456789abcdef0123 and sk-learn-compatible-api",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
        "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        'api_key = os.environ["API_KEY"]; token = make_token2(user); password = self.password',
        "def login(password: str, token: Token | None = None): return sorted(rows, key=len)",
        "max_tokens=4096 MAX_TOKENS=8192 cache_key=user_1234567890 if token == other1234:",
        "API_KEY=$DEEPSEEK_API_KEY TOKEN=${TOKEN} PASSWORD=<yours> PWD=/home/me",
        "npm_config_registry_timeout and hf_hub_download_to_cache",
        "https://example.com:8080/a@b?page=2 ssh://git@example.com/repo",
        f"The file starts with {BEGIN} and must stay private.",
        "mkdir -p x && docker run -u 1000:1000 -p 8080:80 app; ssh -p 2222 host; sort -u a:b; cp -a x y; grep -P a",
        "curl example.com && docker run -u node:node app | sort -u a:b",
        r"curl example.com\ndocker run -u node:node app",
        "docker run --name mysql -p3306:3306 mysql; mysql -u root -p app; find /var/lib/mysql -print",
        'curl -u "$USER:$PASSWORD" -b cookies.txt example.com; curl -u me example.com; mysql -p"$PASSWORD"',
        "Use --password to set it, or --token TOKEN, --secret /run/secrets/db, --password-stdin or --max-tokens 4096.",
        "The login page is slow. The password is wrong, the token is expired. Cookie: a small file. USE_AUTH=1",
        '{"command":"mysql -u root -p","description":"Ask"}',
        *(f"It listens on http://localhost:{port}" for port in ("8080", "8080.", "PORT", "$PORT", "{port}")),
        "git+ssh://git@example.com:org/repo.git@main http://localhost:$PORT/a@b http://localhost:5173/@vite/client",
        "Hash the password sha256sum gives; the token oauth2-client uses; password 2024-01-01; token parseV2Header(x)",
        "def seek(self, cookie, whence=0):",
        "请检查您的密钥是否正确 😀",
    ],
)
def test_prose_code_and_hashes_are_left_alone(text):
    assert mask(text) == text


def test_a_lone_surrogate_is_replaced_so_the_text_can_be_stored():
    assert msgspec.json.encode(mask("cut \ud83d here")) == b'"cut ? here"'


FRAGMENTS = [RANDOM, BEGIN, END, "sk-", "eyJ", "Bearer ", "https://", "?token=", "API_KEY", "password", "key"]
FRAGMENTS += ["--token ", "API_KEY=", 'token="', "[masked]", "curl -u ", "mysql -p", "Cookie: ", "%3D"]
FRAGMENTS += [*"=:@/.\"'\\ \n(&a1"]


@settings(deadline=None, max_examples=500, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_masking_twice_changes_nothing_more(text):
    assert mask(mask(text)) == mask(text)


def test_trying_patterns_only_at_their_beginnings_misses_nothing(monkeypatch):
    texts = [template.format(secret) for template, secret in SECRETS]
    texts = [case(text) for text in texts for case in (str, str.upper, str.title, str.swapcase)]
    texts += [f"İ{one}{other}" for one, other in pairwise(texts)]
    masked = list(map(mask, texts))
    monkeypatch.setattr(Scan, "matches", lambda scan, pattern, _: compiled(pattern).finditer(scan.text))
    assert masked == list(map(mask, texts))


UNITS = ["a", "key=", 'key="', "sk-", "eyJ", "://a:", "?token", BEGIN, "bearer ", "curl ", "curl -u", 'mysql -p"', "\\"]
UNITS += ["%25", "cookie:a=", "echo ", "--a-", "login ", "htpasswd -b ", "config set ", "key=\"key='", "a1", " "]
UNITS += [":a@tcp", "token ", "sudo -S <<< ", "%20\n\n", "<password>", "auth=('"]


@pytest.mark.parametrize("unit", UNITS)
def test_a_secret_is_found_after_long_repetitive_text(unit):
    text = "curl " + unit * (200_000 // len(unit)) + f"\n; sk-{RANDOM}"
    assert mask(text, Known(["a1" * 50_000 + "!"])).endswith("; [masked]")


ODD = 'Zq8/k+"p ä&<1x'


@pytest.mark.parametrize(
    "form",
    [ODD, quote(ODD, safe=""), quote_plus(ODD), escape(ODD), json.dumps(ODD)[1:-1], json.dumps(json.dumps(ODD))[3:-3]],
)
def test_a_known_value_goes_however_it_is_written(form):
    assert mask(f"Refused{form}, sorry", Known([ODD])) == "Refused[masked], sorry"


@pytest.mark.parametrize("value", [RANDOM, RANDOM + "".join(map(str, range(100)))])
@pytest.mark.parametrize("ending", ["", "…"])
def test_a_known_value_that_is_cut_goes_too(value, ending):
    assert mask(f"Use {value[:-9]}{ending}", Known([value])) == f"Use [masked]{ending}"


def test_the_password_of_a_known_login_goes_alone_and_decoded():
    assert mask("admin sent p@ss-w0rd.", Known(["admin:p%40ss-w0rd"])) == "admin sent [masked]."


def test_a_known_value_that_could_be_a_word_is_not_looked_for():
    text = "postgres 5 Password 123456 at https://"
    assert mask(text, Known(["postgres", "5", "Password", "123456", "", f"https://{RANDOM}"])) == text


def test_each_of_very_many_known_values_is_found():
    values = [f"{number:x}-{RANDOM}" for number in range(0x10000, 0x18000)]
    assert mask(" ".join(values), Known(values)) == " ".join(["[masked]"] * len(values))
