import re
import shutil
from pathlib import Path

import pytest
from support import ROOT


@pytest.fixture
def adapter(tmp_path, monkeypatch):
    """The adapter of the manual, beside its library, in the current folder."""
    manual = (ROOT / "src" / "counterpoint" / "guide" / "adapters.md").read_text()
    (tmp_path / "my adapter.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    shutil.copy(Path(__file__).with_name("mylib.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return "my adapter.py"
