"""Which background commands are never waited for."""

import pytest

from watchkeeper.hosts.servers import is_server

SERVERS = [
    "npm run dev",
    "cd web && PORT=3000 pnpm dev -- --host > /tmp/dev.log 2>&1",
    "npm ci\nyarn serve 2>&1 | tee dev.log\n",
    "npx vite",
    "./node_modules/.bin/vite preview --port 4173",
    "python3 -u -m http.server 8000",
    "source .venv/bin/activate; .venv/bin/python manage.py runserver",
    "uv run uvicorn app:app --reload &> log",
    "flask --app shop --debug run",
    "bundle exec rails server",
    "npx tsc --watch",
]
OTHERS = [
    "",
    "make test",
    "npm start",
    "npm run dev:migrate",
    "npm run dev & sleep 5 && npm test",
    "npm run dev | grep -m1 ready",
    "timeout 60 npm run dev",
    "npx vite build",
    "npx vite --mode production build",
    "npx vitest run",
    "pip install uvicorn",
    "pytest -k 'slow; uvicorn'",
    "flask --app shop db upgrade",
    "flask " + "--a " * 60 + "test",
    "A=/b/c=d " * 30 + "make",
]


@pytest.mark.parametrize("command", SERVERS)
def test_a_server_is_known(command):
    assert is_server(command)


@pytest.mark.parametrize("command", OTHERS)
def test_what_may_end_is_none(command):
    assert not is_server(command)
