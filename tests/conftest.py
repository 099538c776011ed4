import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture(autouse=True)
def no_local_data(monkeypatch):
    monkeypatch.delenv("CLARE_DATA", raising=False)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """The waits between a function victim's tries, which are noted and not slept."""
    from clarelib.audit.victims.loading import retrying

    waits = []
    monkeypatch.setattr(retrying, "sleep", waits.append)
    return waits


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest test starts first, so that the other worker has all the rest to do meanwhile."""
    for item in items:
        if "page" in item.fixturenames:
            item.add_marker("slow")
    items.sort(key=lambda item: not item.get_closest_marker("longest"))


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def reload_until(page, text):
    """Chromium hands on a page's storage in the background, so a reload at once may miss it."""
    for _ in range(5):
        page.wait_for_timeout(500)
        page.reload()
        if text in page.inner_text("body"):
            return
    pytest.fail(f"{text!r} did not survive a reload")


@pytest.fixture
def page():
    """A page in headless Chromium. A script error or any request to a server fails the test."""
    from playwright.sync_api import sync_playwright

    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    require(program, "Chromium on the PATH")
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_context().new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.route("http*://**", lambda route: (problems.append(route.request.url), route.abort()))
        yield page
        browser.close()
    assert not problems


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stub_judge(monkeypatch):
    """For what judges a finished run, such as an export."""
    import stubs

    from clarelib.models.helpers import Helpers

    def with_stub(runner, language, barred, **chosen):
        return Helpers(runner, language, barred, **{"judge": stubs.Models()} | chosen)

    monkeypatch.setattr("clarelib.models.helpers.Helpers", with_stub)
