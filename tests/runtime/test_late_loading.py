"""What `turngate serve` leaves unloaded until it is needed, and that it then works."""

import json
import subprocess
import sys
from contextlib import closing

import pytest
import trustme

from gateway import store
from gateway.config.load import build
from gateway.store.database import Database
from tests.harness import ROOT, clean_env

pytestmark = pytest.mark.system

START = """
import os, sys, uvicorn
from gateway.cli import main

async def report(server):
    os.write(1, " ".join(sys.modules).encode())
    os._exit(0)

uvicorn.Server.main_loop = report
main(["serve", "--port", "0"])
"""
FETCH = """
import asyncio, json, ssl, uvloop
from gateway.providers.default_trust import import_aiohttp
import_aiohttp()
import aiohttp
from aiohttp import web

async def main():
    runner = web.AppRunner(web.Application())
    await runner.setup()
    facts = {"loaded": aiohttp.connector._SSL_CONTEXT_VERIFIED.cert_store_stats()["x509"]}
    for name in ("trusted", "unknown"):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(f"{name}.pem")
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        async with aiohttp.ClientSession() as session:
            try:
                facts[name] = (await session.get(f"https://127.0.0.1:{runner.addresses[-1][1]}")).status
            except aiohttp.ClientConnectorCertificateError:
                facts[name] = "refused"
    await runner.cleanup()
    print(json.dumps(facts))

uvloop.run(main())
"""


def run(program, folder, **env):
    env = clean_env(PYTHONPATH=str(ROOT), HOME=str(folder), **env)
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=env, text=True)


def test_stored_keys_are_read_without_sqlalchemy_or_the_admin_api(tmp_path):
    provider = {"wire": "anthropic", "base_url": "http://127.0.0.1:9", "api_key": "unused"}
    (tmp_path / "turngate.yaml").write_text(json.dumps({"providers": {"local": provider}}))
    with closing(Database(build({}, tmp_path, {}).config)) as database:
        database.run(True, store.keys.create, "app", "hash", b"{}")
    imported = set(run(START, tmp_path).split())
    assert "gateway.app" in imported
    assert not imported & {"sqlalchemy", "httpx", "gateway.accounts.admin.inputs", "gateway.api.console"}


def test_an_operators_own_aiohttp_session_still_checks_certificates(tmp_path):
    trusted = trustme.CA()
    trusted.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, ca in (("trusted", trusted), ("unknown", trustme.CA())):
        ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / f"{name}.pem")
    facts = json.loads(run(FETCH, tmp_path, SSL_CERT_FILE=str(tmp_path / "ca.pem")))
    assert facts == {"loaded": 0, "trusted": 404, "unknown": "refused"}
