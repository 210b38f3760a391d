"""The report in headless Chromium, with the network off."""

import gzip
import io
import os
import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

import nnpot
from nnpot.report.page import library
from samples import PEPTIDE, assert_close, molecule

CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")
IMATINIB = "Cc1ccc(NC(=O)c2ccc(CN3CCN(C)CC3)cc2)cc1Nc1nccc(-c2cccnc2)n1"
AWKWARD = "</script></title><!--<script><img src=x onerror='window.ran=1'>\"&{{7*7}}"
if not os.environ.get("NNPOT_REQUIRE_BROWSER"):
    pytest.importorskip("playwright")
    pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser(engine):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, path, before=""):
    """A page that must log no error and ask for nothing but its own file."""
    page, errors, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    page.add_init_script(before)
    page.goto(path.as_uri())
    yield page
    page.context.close()
    assert (errors, requests) == ([], [path.as_uri()])


@contextmanager
def report(browser, result, folder):
    result.save(folder)
    with opened(browser, folder / "report.html") as page:
        page.wait_for_selector("#stage[data-state=ready]")
        yield page


def shaken(smiles, n_frames):
    return [molecule(smiles, seed=seed) for seed in range(n_frames)]


def lit(page, figure):
    """The atoms that are marked in a drawing, without the hydrogens that it hides."""
    marks = page.locator(f"{figure} .mark.lit").all()
    return {mark.get_attribute("data-marks").split()[0] for mark in marks}


def pixels(page):
    """How many of the 3D view's are coloured, and how many have the colour of a highlight."""
    red, green, blue = imread(io.BytesIO(page.locator("#stage").screenshot())).T[:3]
    return (abs(red - blue) > 0.1).sum(), ((red - green > 0.3) & (blue - green > 0.2)).sum()


def test_a_ring_plays_with_its_relevance_and_surface(browser, tmp_path):
    result = nnpot.analyze(shaken("Oc1ccncc1", 5), probes=["charge", "atom"])
    with report(browser, result, tmp_path) as page:
        assert "The only 6-membered ring" in page.inner_text("#answer")
        point = "movie.chargeBinding(...movie.points.subarray(3 * k, 3 * k + 3))"
        everywhere = f"Array.from({{length: movie.points.length / 3}}, (_, k) => {point})"
        assert_close(page.evaluate(everywhere), result.surface.charge, 0.01)

        page.click("#play")
        page.wait_for_selector("#when:not(:has-text('frame 0'))")
        page.click("#play")
        axes = page.locator(".axes").first
        axes.click(position={"x": 0.74 * axes.evaluate("axes => axes.clientWidth"), "y": 20})
        assert page.inner_text("#when") == "frame 3"
        shown = np.array(page.evaluate("movie.atoms.map(({x, y, z}) => [x, y, z])"))
        assert_close(result.graph.lengths(shown), result.graph.lengths(result.positions[3]), 1e-4)
        assert_close(
            page.evaluate("[...movie.scales.relevance.values]"), np.ravel(result.relevance), 1e-5
        )
        assert page.evaluate("Object.keys(movie.viewer.surfaces).length") == 1

        page.select_option("#surface", "atom")
        assert page.inner_text("#when") == "frame 0"
        assert "red binds" in page.inner_text("#scales")


def test_a_drugs_rows_light_up_their_atoms(browser, tmp_path):
    result = nnpot.analyze(shaken(IMATINIB, 2), probes=["charge"])
    with report(browser, result, tmp_path) as page:
        coloured, before = pixels(page)
        assert coloured > 500
        page.locator("tbody tr").nth(2).hover()
        ring = set(result.rings.atoms[2].split())
        assert lit(page, "#relevance") == lit(page, "#sites") == ring
        assert pixels(page)[1] > before + 200

        page.click("[data-ranking=charge] .more")
        page.locator("tbody tr").last.hover()
        assert lit(page, ".ranked:visible") == set(result.sites.atoms.iloc[-1].split())
        assert page.locator(".ranked:visible").get_attribute("data-ranking") == "charge"
        page.hover("h1")
        assert (lit(page, "#relevance"), page.evaluate("movie.viewer.shapes.length")) == (set(), 0)
        page.locator("tbody tr").nth(2).click()
        page.hover("h1")
        assert lit(page, "#relevance") == ring


def test_a_residue_among_others_whose_names_stay_text(browser, tmp_path):
    result = nnpot.analyze(**PEPTIDE, select="resname TYR", around=3, probes=[], stride=10)
    names = {"residues": result.residues.assign(name=AWKWARD), "notes": [AWKWARD]}
    result = replace(result, name=AWKWARD, command=AWKWARD, **names)
    with report(browser, result, tmp_path) as page:
        assert page.title() == f"nnpot: {AWKWARD}"
        for where in ("h1", "#notes li", "dd code", "tr[data-residue] td:nth-child(2)"):
            assert page.inner_text(where) == AWKWARD
        page.hover("tr[data-residue]")
        assert page.evaluate("movie.viewer.labels.map(label => label.text)") == [AWKWARD]
        assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
        page.locator("tr[data-atoms]").hover()
        assert lit(page, "#relevance") == set(result.rings.atoms[0].split())


def test_no_ring_and_another_model_in_a_notebooks_frame(browser, tmp_path):
    result = nnpot.analyze(molecule("CCO"), model="xtb", probes=["acceptor"])
    (tmp_path / "notebook.html").write_text(result.show()._repr_html_(), encoding="utf-8-sig")
    with opened(browser, tmp_path / "notebook.html") as page:
        frame = page.frame_locator("iframe")
        frame.locator("#stage[data-state=ready]").wait_for()
        assert "There is no ring" in frame.locator("#answer").inner_text()
        assert "no relevance" in frame.locator("#relevance").inner_text()
        assert not frame.locator("#play").is_visible()
        frame.locator("tbody tr").hover()
        assert lit(frame, "#sites") == {"8"}


def test_without_webgl_the_rest_works(browser, tmp_path):
    nnpot.analyze("O", probes=["charge"]).save(tmp_path)
    before = "HTMLCanvasElement.prototype.getContext = () => null"
    with opened(browser, tmp_path / "report.html", before) as page:
        assert "needs WebGL" in page.inner_text("#stage[data-state=unavailable]")
        page.hover("tbody tr")
        assert lit(page, "#sites") == {"0"}


def test_chemiscope_itself_opens_the_export(browser, tmp_path):
    result = nnpot.analyze(shaken("Oc1ccncc1", 2), probes=["charge"])
    replace(result, name=AWKWARD).export(tmp_path / "a.json.gz")
    parts = ["map", "info", "meta", "structure"]
    boxes = "".join(f"<div id={part} style='width:300px;height:300px'></div>" for part in parts)
    (tmp_path / "a.html").write_text(f"{boxes}<script>{library().code}</script>", "utf-8-sig")
    load = """async ([parts, text]) => {
        // As chemiscope.org reads NaN.
        const revive = (_, value) => value === "NaN" ? NaN : value;
        const data = JSON.parse(text.replace(/\\bNaN\\b/g, '"NaN"'), revive);
        const ids = Object.fromEntries(parts.map((part) => [part, part]));
        const shown = await Chemiscope.DefaultVisualizer.load(ids, data);
        return shown.saveSettings().structure[0].color.property;
    }"""
    text = gzip.decompress((tmp_path / "a.json.gz").read_bytes()).decode()
    with opened(browser, tmp_path / "a.html") as page:
        assert page.evaluate(load, [parts, text]) == "relevance"
        assert page.get_by_text(AWKWARD).count()
