"""A smoke test in Firefox. Playwright supports only its own Firefox build, so an injected script runs it."""

import json
import os
import shutil
import signal
import subprocess
import threading

import pytest

from tests.support import report_results

FIREFOX_PATH = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = pytest.mark.skipif(FIREFOX_PATH is None, reason="There is no firefox on the PATH")

PREFERENCES = {
    "browser.dom.window.dump.enabled": True,  # dump() writes to stdout
    # These stop a new profile from contacting Mozilla's servers.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.aboutwelcome.enabled": False,
    "browser.newtabpage.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
PROBE_SCRIPT = """<script>
const printResult = (result) => dump(`\\nresult ${JSON.stringify(result)}\\n`);
addEventListener("error", (error) => printResult(error.message));
addEventListener("unhandledrejection", (error) => printResult(String(error.reason)));
new MutationObserver(() => {
  const table = document.querySelector(".listing[data-title=Items]");
  const search = table.querySelector("input");
  search.value = "potholes";
  search.dispatchEvent(new Event("input"));
  table.querySelector(".open").click();
  printResult({
    charts: document.querySelectorAll(".plot:has(.trace, canvas)").length,
    matches: [...table.querySelectorAll(".text")].map((cell) => cell.textContent),
    votes: [...table.querySelectorAll(".details .number:not(th)")].map((cell) => Number(cell.textContent)),
    overflows: document.documentElement.scrollWidth > innerWidth,
  });
}).observe(document.body, { attributeFilter: ["data-drawn"] });
</script>"""


def run_probe_in_firefox(page_path, profile_directory):
    """Open the page in headless Firefox, and return the first result that the probe script prints."""
    profile_directory.mkdir()
    preference_lines = (
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()
    )
    (profile_directory / "user.js").write_text("".join(preference_lines))
    command = [FIREFOX_PATH, "--headless", "--no-remote", "--profile", profile_directory, page_path.as_uri()]
    process_options = {"env": os.environ | {"HOME": str(profile_directory)}, "start_new_session": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **process_options) as firefox:
        timeout_timer = threading.Timer(180, os.killpg, [firefox.pid, signal.SIGKILL])
        timeout_timer.start()
        try:
            result_lines = (line for line in firefox.stdout if line.startswith("result "))
            return next((json.loads(line.removeprefix("result ")) for line in result_lines), None)
        finally:
            timeout_timer.cancel()
            os.killpg(firefox.pid, signal.SIGKILL)


def test_charts_search_and_row_details_work_in_firefox(tmp_path):
    ranking = report_results.get_town_ranking()
    page_path = tmp_path / "report.html"
    page_path.write_text(ranking.page().replace("<body>", "<body>" + PROBE_SCRIPT, 1), encoding="utf-8")
    item = ranking.items.filter(text="Fix the potholes on the main road")
    assert run_probe_in_firefox(page_path, tmp_path / "profile") == {
        "charts": len(ranking.figures()),
        "matches": item["text"].to_list(),
        "votes": ranking.counts.filter(item=item["item"][0]).drop("item", "camp").to_numpy().ravel().tolist(),
        "overflows": False,
    }
