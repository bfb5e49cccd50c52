"""The RADIUS gateway under its own account, with only the files that its unit hands it."""

import re
import shutil

import pytest

from tests.controller.gateways.radius.memory import LINKS, SECTOR
from tests.controller.gateways.radius.packets import ON, START, answer, decode, request
from tests.controller.gateways.radius.rig import RadiusGateway, udp_socket
from tests.deploy.parts import DEPLOY
from tests.rig import until


@pytest.mark.slow
def test_it_can_do_its_job(site, tmp_path):
    (site.folder / "radius-password").write_text("radius!\n")
    one_user = SECTOR | {"capacity": "1.5 Mbps", "max_rate": "1.5 Mbps", "classes": {}}
    site.daemon.reload(links=LINKS | {"sector-*": one_user})
    login = {"username": "radius", "password_file": "radius-password", "ca_file": "ca.crt"}
    with udp_socket() as nas, udp_socket() as router:
        clients = [{"address": "127.0.0.1", "coa_port": router.getsockname()[1], "coa": "wispr"}]
        settings = {"broker": {"url": site.url, **login}, "disconnect_denied": True}
        gateway = RadiusGateway(site.daemon, clients, **settings)
        unit = (DEPLOY / "systemd" / "headend-radius.service").read_text()
        (handed := tmp_path / "credentials").mkdir()
        for name, source in re.findall(r"^LoadCredential=(.*):/etc/headend/(.*)", unit, re.M):
            shutil.copy(site.folder / source, handed / name)
        (file,) = re.findall(r"^ExecStart=.* radius \$\{CREDENTIALS_DIRECTORY}/(.*)", unit, re.M)
        gateway.command[-1] = str(handed / file)

        site.login("feed").send("cell-1", {"event": "arrival", "user": "old", "via": "127.0.0.1"})
        with gateway.start():
            for user, code in ("admitted", 43), ("refused", 40):
                nas.sendto(request(START, user), gateway.address)
                data, source = router.recvfrom(4096)
                router.sendto(answer(data), source)
                assert (data[0], decode(data)["calling"]) == (code, user.encode())
            assert site.daemon.metric("users") == 2
            nas.sendto(request(ON), gateway.address)
            until(lambda: site.daemon.metric("users") == 0)
