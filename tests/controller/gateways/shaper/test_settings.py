import pytest

from headend.controller.config.settings import read
from headend.controller.gateways.shaper.settings import read_shaper
from headend.errors import InputError
from tests.rig import EXAMPLES


def test_the_defaults_shape_every_links_downloads_and_lend():
    settings = read_shaper(read(EXAMPLES / "plans.yaml"))
    assert (settings.directions, settings.hard_cap) == (("download",), False)
    assert settings.covers("sector") and settings.covers("yard")


@pytest.mark.parametrize("links", ["yard", "[yard]", '["y*"]'])
def test_links_are_one_name_or_a_list(links, tmp_path):
    text = (EXAMPLES / "plans.yaml").read_text() + f"shape:\n  links: {links}\n  direction: Both\n"
    (tmp_path / "a.yaml").write_text(text)
    settings = read_shaper(read(tmp_path / "a.yaml"))
    assert settings.covers("yard") and not settings.covers("sector")
    assert settings.directions == ("download", "upload")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("links: [yrad]", "'yrad' matches no per-user link; use 'sector', 'yard'"),
        ("links: []", "name a link"),
        ("direction: up", "write `download`, `upload` or `both`"),
        ("hardcap: true", "did you mean hard_cap"),
    ],
)
def test_an_error_names_its_line_and_the_cure(line, message, tmp_path):
    (tmp_path / "a.yaml").write_text(f"shape:\n  {line}\n" + (EXAMPLES / "plans.yaml").read_text())
    with pytest.raises(InputError, match=f"line 2: shape.*{message}"):
        read_shaper(read(tmp_path / "a.yaml"))


def test_there_must_be_a_per_user_link():
    with pytest.raises(InputError, match="Add `sharing: per-user`"):
        read_shaper(read(EXAMPLES / "hfc.yaml"))
