import os
import re
import shlex
import socket
import subprocess
from pathlib import Path

import httpx

from tests.support.server import PROGRAM


def test_the_demo_serves_a_shop_of_its_own_and_leaves_nothing(tmp_path):
    users_own = {
        "CHECKOUT_REC_HOME": str(tmp_path / "home"),
        "CHECKOUT_REC_MODELS": str(tmp_path / "models"),
        "CHECKOUT_REC_ARCHIVE": str(tmp_path / "archive"),
        "CHECKOUT_REC_REDIS_URL": "not a Redis address",
        "CHECKOUT_REC_ADMIN_KEY": "the-users-own-admin-key",
        "CHECKOUT_REC_RETENTION_DAYS": "not a number",
    }
    command, printed = [PROGRAM, "demo", "--port", "0"], ""
    with subprocess.Popen(
        command, env=os.environ | users_own, cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            while "Ctrl-C" not in printed:
                printed += next(demo.stdout)
            *_, header, address = shlex.split(re.search("curl .*", printed)[0])
            client = httpx.Client(headers=[header.split(": ")], trust_env=False)
            (offer,) = client.get(address).json()["items"]
            links = re.findall(r"(http://127.0.0.1:\d+)/(\w+)#key=(\S+)", printed)
            roles = {
                page: client.get(
                    f"{url}/v1/keys/me", headers={"Authorization": f"Bearer {key}"}
                ).json()["role"]
                for url, page, key in links
            }
            picture = client.get(links[0][0] + offer["image_url"])
            url, _, admin_key = links[-1]
            client.headers["Authorization"] = f"Bearer {admin_key}"
            month = client.get(f"{url}/v1/activity?hours=720").json()
            (test,) = client.get(f"{url}/v1/experiments").json()["experiments"]
            report = client.get(
                f"{url}/v1/experiments/report", params={"name": test["name"]}
            ).json()
        finally:
            demo.terminate()

    assert demo.returncode == 0
    assert "synthetic" in printed
    assert month["simulated"] and report["simulated"] and not test["running"]
    assert month["totals"]["sales"] > month["totals"]["profit"] > month["totals"]["added_profit"]
    assert report["arms"]["earn"]["added_profit"]["high"] > 0
    assert "cart of spaghetti: Tomato" in printed
    assert offer["name"] in printed
    assert picture.headers["content-type"] == "image/svg+xml"
    assert roles == {"till": "till", "display": "display", "dashboard": "admin"}
    assert users_own["CHECKOUT_REC_ADMIN_KEY"] not in printed
    assert not list(tmp_path.iterdir())
    assert not Path(re.search(r"CHECKOUT_REC_HOME=(\S+)", printed)[1]).exists()


def test_a_taken_port_is_refused_before_training():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [PROGRAM, "demo", "--port", str(taken.getsockname()[1])]
        refused = subprocess.run(command, capture_output=True, text=True, check=False)

    assert refused.returncode == 1
    assert "--port" in refused.stderr
    assert refused.stdout == ""
