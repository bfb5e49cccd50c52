"""A broker and a daemon, from deploy/mosquitto and deploy/headend.yaml."""

import shutil

import trustme
import yaml

from tests.deploy.parts import DEPLOY, localized, run
from tests.rig import Daemon, Mosquitto, Wire

ACCOUNTS = "headend", "feed", "operator", "cm-42", "camera-7", "radius", "shape"


class Site:
    """The shipped files, with a scratch folder for /etc and /var, and a loopback port."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.ca = folder, stack, folder / "ca.crt"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        certificate = authority.issue_cert("127.0.0.1")
        (folder / "certs").mkdir()
        certificate.cert_chain_pems[0].write_to_path(folder / "certs" / "broker.crt")
        certificate.private_key_pem.write_to_path(folder / "certs" / "broker.key")
        (folder / "passwords").write_text("".join(f"{name}:{name}!\n" for name in ACCOUNTS))
        run("mosquitto_passwd", "-U", folder / "passwords")
        (folder / "broker-password").write_text("headend!\n")
        shutil.copy(DEPLOY / "mosquitto" / "acl", folder)

        self.broker = broker = stack.enter_context(Mosquitto(folder))
        self.url = f"mqtts://127.0.0.1:{broker.port}"
        places = {"/etc/mosquitto": folder, "/var/lib/mosquitto": folder}
        places["listener 8883"] = f"user root\nlistener {broker.port} 127.0.0.1"
        text = (DEPLOY / "mosquitto" / "mosquitto.conf").read_text()
        broker.config.write_text(localized(text, places))
        broker.start()

        self.daemon = daemon = stack.enter_context(Daemon(folder, self.url, {}))
        places = {"mqtts://localhost:8883": self.url, "9464": daemon.port, "/var/lib/": ""}
        settings = yaml.safe_load(localized((DEPLOY / "headend.yaml").read_text(), places))
        settings["links"]["node-*"]["presence"] = True
        daemon.configure(**settings)
        daemon.start()

    def login(self, name, will=None):
        def prepare(client):
            client.username_pw_set(name, f"{name}!")
            client.tls_set(self.ca)
            if will:
                client.will_set(*will, qos=1, retain=True)

        return self.stack.enter_context(Wire(self.broker.port, prepare=prepare))

    def publish(self, *words, ok=True):
        return run("mosquitto_pub", "-h", "127.0.0.1", "-p", self.broker.port, *words, ok=ok)
