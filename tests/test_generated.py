import pytest

from tools import ray_schema
from tools.generate import generated


@pytest.mark.parametrize("file", list(generated()), ids=lambda file: file[0].name)
def test_is_up_to_date(file):
    path, text = file
    assert path.read_text(encoding="utf-8") == text, "run `make generate`"


@pytest.mark.usefixtures("newest_ray")
def test_rays_schema_is_up_to_date():
    assert ray_schema.FILE.read_text(encoding="utf-8") == ray_schema.text(), "run `make generate`"
