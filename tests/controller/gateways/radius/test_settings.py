import pytest

from headend.controller.config.settings import read
from headend.controller.gateways.radius.settings import read_radius
from headend.errors import InputError
from tests.rig import EXAMPLES

LINKS = "broker: embedded\nlinks:\n  s-*: {capacity: 9M, min_rate: 1M, max_rate: 3M, "
LINKS += "updates_per_hour: 6}\n"
CLIENT = "clients: [{address: 192.0.2.1, secret_file: secret}]"


def settings(tmp_path, *lines):
    path = tmp_path / "headend.yaml"
    path.write_text(LINKS + "radius:\n" + "".join(f"  {line}\n" for line in lines))
    return read_radius(read(path))


def test_defaults(tmp_path):
    found = settings(tmp_path, CLIENT)
    assert (found.listen, found.disconnect_denied) == (("127.0.0.1", 1813), False)
    assert (found.clients[0].coa, found.clients[0].coa_port) == ((), 3799)


def test_the_example():
    (client,) = read_radius(read(EXAMPLES / "hotspot.yaml")).clients
    assert [template.name for template in client.coa] == ["Mikrotik-Rate-Limit"]


def test_a_vendors_dictionary_and_a_repeated_attribute(tmp_path):
    (tmp_path / "acme").write_text("VENDOR Acme 9\nATTRIBUTE Acme-Pair 1 string Acme\n")
    coa = 'coa: {Acme-Pair: ["up={rate_bps}", "down={rate_bps}"]}'
    (client,) = settings(tmp_path, CLIENT, "dictionary: acme", coa).clients
    assert [template.fill({"rate_bps": 5}) for template in client.coa] == ["up=5", "down=5"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("clients: []", "add the access server's"),
        ("clients: [{address: nas.example, secret_file: s}]", "no IP address or network"),
        ("clients: [{address: 10.0.0.1/8, secret_file: s}]", "no IP address or network"),
        ("clients: [{address: 10.0.0.1, secret: hunter2}]", "did you mean secret_file"),
        ("clients: [&a {address: 10.0.0.1, secret_file: s}, *a]", "another client has this"),
        ("listen: example.net:1813", "give an IP address and a port"),
        ("link_from: Called-Station", "did you mean Called-Station-Id"),
        ("link_from: []", "at least one value"),
        ("link_map: {Guest: t-1}", "no entry under links matches 't-1'"),
        ("link_map: {aabbccddeeff: s-1, AA-BB-CC-DD-EE-FF: s-2}", "another spelling"),
        ("dictionary: absent", "cannot read"),
        ("coa: cisco", "write mikrotik, wispr or none"),
        ("coa: {Acme-Rate: x}", "name its file in `dictionary`"),
        ("coa: {Filter-Id: {rate_bps}}", "in quotes if it starts with {"),
        ("coa: {Filter-Id: '{rate}'}", "write one of rate_bps"),
        ("coa: {Filter-Id: '{rate_bps.real}'}", "write one of rate_bps"),
        ("coa: {Filter-Id: '{rate_bps'}", "a brace has no partner"),
        ("coa: {Filter-Id: fast}", "no template has the rate"),
        ("coa: {WISPr-Bandwidth-Max-Up: '{rate_kbps}k'}", "of type integer"),
        (f"coa: {{Mikrotik-Rate-Limit: '{{rate_bps}}{'x' * 240}'}}", "up to 247 bytes"),
        ("coa_port: 0", "give a port"),
        ("coa_per_second: 0", "give a number"),
        ("coa_timeout: 0s", "give from"),
    ],
)
def test_mistakes_name_the_line_and_the_cure(tmp_path, line, message):
    with pytest.raises(InputError, match=r"headend\.yaml, line 5: radius\.") as error:
        settings(tmp_path, line, *[CLIENT] * (not line.startswith("clients")))
    assert message in str(error.value) and "hunter2" not in str(error.value)


@pytest.mark.parametrize("saved", [b"s 3", b"s 3\n", b"s 3\r\n\r\n", b"\xef\xbb\xbfs 3\r\n"])
def test_a_secret_as_editors_save_it(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved)
    assert list(settings(tmp_path, CLIENT).read_secrets().values()) == [b"s 3"]


@pytest.mark.parametrize("saved", [None, b"\n", b"# nas\nhunter2\n", "hunter2".encode("utf-16")])
def test_a_secret_that_cannot_be_used(tmp_path, saved):
    if saved:
        (tmp_path / "secret").write_bytes(saved)
    with pytest.raises(InputError, match=r"secret: .*RADIUS secret") as error:
        settings(tmp_path, CLIENT).read_secrets()
    assert "hunter2" not in str(error.value)
