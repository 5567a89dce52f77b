"""Commands that are known to run until they are killed, so that no model can be waiting for their end."""

import re

_NEXT_COMMAND = re.compile(r"[;\n]|(?<!>)&(?!>)")
_PREFIX = (
    r"(?:\w+=\S*|exec|env|nohup|npx|bunx|(?:uv|poetry|pipenv) run|(?:bundle|pnpm) exec|python[\d.]*(?: -u)?(?: -m)?)"
)
_PROGRAM = r"(?:[\w./-]*/)?"
_SERVERS = (
    r"(?:npm|pnpm|yarn|bun)(?: run)? (?:dev|serve|preview|watch)",
    r"(?:next|nuxt|astro|remix|wrangler|fastapi) dev",
    r"(?:ng|webpack|vue-cli-service|mkdocs|jekyll|mdbook|php artisan) serve",
    r"(?:rails|hugo) server",
    r"(?:flask(?: --app \S+| --debug)*|streamlit) run",
    r"vite(?!.* (?:build|optimize)\b)",
    r"http\.server|http-server|live-server|uvicorn|gunicorn|hypercorn|nodemon|manage\.py runserver|php -S",
    r"tsc (?:--watch|-w)|cargo watch",
)
# Of pipes only `tee`: one to `head` or `grep -m` may be meant to end it.
_SERVES = re.compile(rf"(?:{_PROGRAM}{_PREFIX} )*{_PROGRAM}(?:{'|'.join(_SERVERS)})(?:[ >][^|]*)?(?:\| ?tee [^|]*)?")
_LONGEST = 300


def is_server(command: str) -> bool:
    """By its last part. In doubt it is none: a needless wait ends by itself, and a missed one is a false outcome."""
    last = " ".join(_NEXT_COMMAND.split(command.strip())[-1].split())
    return len(last) <= _LONGEST and _SERVES.fullmatch(last) is not None
