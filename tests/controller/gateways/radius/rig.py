"""Real parts: the gateway in a process, radclient, and FreeRADIUS in whatever role it is given."""

import socket
import subprocess
import sys

from tests.controller.gateways.radius.packets import SECRET
from tests.rig import Daemon, Process, free_port, program, until


def udp_socket(host="127.0.0.1"):
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    sock.bind((host, 0))
    sock.settimeout(20)
    return sock


class RadiusGateway(Daemon):
    """It shares the daemon's configuration file, and is started and asked as the daemon is."""

    def __init__(self, daemon, clients, host="127.0.0.1", **settings):
        folder = daemon.config.parent
        (folder / "nas.secret").write_bytes(SECRET + b"\n")
        self.port, self.address = free_port(), (host, free_port())
        own = {
            "listen": ("[{}]:{}" if ":" in host else "{}:{}").format(*self.address),
            "http": self.port,
            "clients": [{"secret_file": "nas.secret"} | client for client in clients],
        }
        daemon.configure(radius=own | settings)
        command = [sys.executable, "-m", "headend", "radius", daemon.config]
        Process.__init__(self, command, folder / "radius.log")


class FreeRadius(Process):
    """With none of the system's configuration. Its one client is the loopback network."""

    def __init__(self, folder, text, threads=1):
        folder.mkdir()
        (folder / "radiusd.conf").write_text(f"""
            libdir = /usr/lib/freeradius
            run_dir = {folder}
            logdir = {folder}
            pidfile = {folder}/pid
            max_requests = 65536
            thread pool {{
                start_servers = {threads}
                max_servers = {threads}
                min_spare_servers = 0
                max_spare_servers = {threads}
            }}
            client loopback {{
                ipaddr = 127.0.0.0/8
                secret = {SECRET.decode()}
            }}
            {text}
        """)
        command = [program("freeradius"), "-f", "-l", "stdout", "-d", folder]
        super().__init__(command, folder / "log")

    def start(self):
        self.log.write_text("")
        self.spawn()
        until(lambda: self.popen.poll() is not None or "Ready to process" in self.log.read_text())
        assert self.popen.poll() is None, self.log.read_text()
        return self


def listen(kind, host, port):
    return f"listen {{\n type = {kind}\n ipaddr = {host}\n port = {port}\n }}\n"


class Router(FreeRadius):
    """A CoA listener. It notes each limit in `journal`, and refuses sessions that have ended.

    It learns that a session has ended from any accounting request at `address`.
    """

    def __init__(self, folder, hosts):
        self.port, self.address = free_port(), ("127.0.0.1", free_port())
        self.journal = folder / "journal"
        limits = "%{Mikrotik-Rate-Limit} %{WISPr-Bandwidth-Max-Up} %{WISPr-Bandwidth-Max-Down}"
        session = "%{Packet-Dst-IP-Address} %{Acct-Session-Id} %{Calling-Station-Id}"
        text = f"""
            modules {{
                linelog {{
                    filename = {self.journal}
                    format = "%{{Packet-Type}} {session} {limits}"
                }}
                cache {{
                    driver = rlm_cache_rbtree
                    key = "%{{Acct-Session-Id}}"
                    ttl = 3600
                    update {{
                        &control:Tmp-String-0 := ended
                    }}
                }}
                always ok {{
                    rcode = ok
                }}
                always reject {{
                    rcode = reject
                }}
            }}
            server default {{
                {"".join(listen("coa", host, self.port) for host in hosts)}
                {listen("acct", *self.address)}
                accounting {{
                    cache
                    ok
                }}
                recv-coa {{
                    update control {{
                        &Cache-Status-Only := yes
                    }}
                    cache.authorize {{
                        notfound = 1
                        ok = 2
                    }}
                    if (ok) {{
                        update reply {{
                            &Error-Cause := Session-Context-Not-Found
                        }}
                        reject
                    }}
                    linelog.authorize
                    ok
                }}
            }}
        """
        super().__init__(folder, text)
        self.journal.touch(0o600)


class Proxy(FreeRadius):
    """It passes all accounting on to the gateway."""

    def __init__(self, folder, gateway):
        self.address = "127.0.0.1", free_port()
        text = f"""
            proxy_requests = yes
            home_server headend {{
                type = acct
                ipaddr = {gateway.address[0]}
                src_ipaddr = 127.0.0.1
                port = {gateway.address[1]}
                secret = {SECRET.decode()}
                status_check = status-server
            }}
            home_server_pool headend {{
                home_server = headend
            }}
            realm headend {{
                acct_pool = headend
            }}
            modules {{
            }}
            server default {{
                {listen("acct", *self.address)}
                preacct {{
                    update control {{
                        &Proxy-To-Realm := headend
                    }}
                }}
            }}
        """
        super().__init__(folder, text)


def radclient(folder, address, requests, parallel=32):
    """Starts sending accounting requests, each until it is answered. Returns the process."""
    file = folder / f"requests-{len(list(folder.glob('requests-*')))}"
    blocks = ("".join(f'{key} = "{value}"\n' for key, value in each.items()) for each in requests)
    file.write_text("\n".join(blocks))
    command = [program("radclient"), "-r", "30", "-t", "2", "-p", str(parallel), "-f", file]
    return subprocess.Popen(
        [*command, "{}:{}".format(*address), "acct", SECRET], stdout=subprocess.DEVNULL
    )
