import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.deploy.parts import HUB_ADDRESS, run, snapshot
from tests.deploy.site import Site
from tests.rig import program, until


@pytest.fixture
def namespaces():
    """A user's and a hub's, joined to each other and to nothing else."""
    user, hub = (f"headend-{side}-{os.getpid()}" for side in ("user", "hub"))
    with ExitStack() as stack:
        for name in (user, hub):
            if subprocess.run([program("ip"), "netns", "add", name]).returncode:
                pytest.skip("making a network namespace needs root")
            stack.callback(run, "ip", "netns", "delete", name)
        run("ip", "-n", user, "link", "add", "cable", "type", "veth", "peer", "cable", "netns", hub)
        for name, address in ((user, "192.0.2.2"), (hub, HUB_ADDRESS)):
            run("ip", "-n", name, "address", "add", f"{address}/24", "dev", "cable")
            run("ip", "-n", name, "link", "set", "cable", "up")
        yield [[program("ip"), "netns", "exec", name] for name in (user, hub)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It starts in shadow mode, as shipped, and goes live as an operator's would."""
    with ExitStack() as stack:
        site = Site(tmp_path_factory.mktemp("site"), stack)
        operator, user = site.login("operator"), site.login("cm-42")
        site.login("feed").send("node-1", snapshot(20))
        until(lambda: operator.on("shadow/links/node-1/channels"))
        assert not user.heard
        site.daemon.reload(shadow=False)
        until(lambda: user.on("status") and site.daemon.ready())
        yield site
