import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from server.serving import AUTHORISED, TOKEN

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
    assert not faults


def surprises(server, line, **options):
    (row,) = server.ask("score", lines=[line], explain=True, **options)
    return ["∞" if token["surprise"] is None else f"{token['surprise']:.1f}" for token in row["explain"]]


def test_typing_shows_scores_suggestions_and_counts(page, reader):
    page.goto(reader.url)
    page.get_by_label("Type a line").press_sequentially("I want to")
    expect(page.locator("#words .text")).to_have_text(["I", "want", "to", "</s>"])
    expect(page.locator("#words small")).to_have_text(surprises(reader, "I want to"))
    best = [row["word"] for row in reader.ask("predict", text="I want to", k=6)]
    expect(page.locator("#suggestions .text")).to_have_text(best)

    page.get_by_label("Estimator").select_option("mle")
    expect(page.locator("#words small")).to_have_text(["2.2", "0.0", "0.0", "∞"])  # 2 lines of 304 start with "I"
    page.get_by_role("button", name="to, surprise").click()
    expect(page.locator("#counts tr").first.locator("td")).to_have_text(["I want", "2", "2", "100%"])
    expect(page.locator("#counts tr").nth(1).locator("td")).to_have_text(["want", "3", "3", "100%"])


def test_the_keyboard_is_enough(page, reader):
    page.goto(reader.url)
    line, keys = page.get_by_label("Type a line"), page.keyboard
    expect(line).to_be_focused()
    keys.type("I wa")
    expect(page.locator("#words .text")).to_have_text(["I", "wa", "</s>"])
    expect(page.locator("#words button").nth(1)).to_have_accessible_name(
        f"wa, surprise {surprises(reader, 'I wa')[1]}, unknown"
    )
    expect(page.locator("#completions .text")).to_have_text(["want"])
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(line).to_have_value("I want ")
    expect(page.locator("#words .text")).to_have_text(["I", "want", "</s>"])
    expect(page.locator("#completions button")).to_have_count(0)
    for key in ("Tab", "Tab", "Tab", "Tab", "Home", "ArrowRight"):
        keys.press(key)
    expect(page.locator("#chance .text")).to_have_text("want")
    for key in ("Escape", "Tab", "Enter"):
        keys.press(key)
    expect(line).not_to_have_value("I want ")


def test_markup_in_learnt_text_shows_as_text(page, reader):
    image = "<img/src=x/onerror=alert(1)>"
    page.goto(reader.url)
    page.get_by_label("Type a line").fill(f"{image} ")
    expect(page.locator("#suggestions .text").first).to_have_text("<b>bold</b>")
    page.locator("#suggestions button").first.click()
    expect(page.locator("#suggestions .text").first).to_have_text("&amp;")
    page.get_by_role("button", name="<b>bold</b>, surprise").click()
    expect(page.locator("#counts")).to_contain_text(f"<s> {image}")
    expect(page.locator("#chance")).to_contain_text("<b>bold</b>")
    expect(page.locator("main img, main b")).to_have_count(0)


def test_the_page_follows_the_model_as_it_grows(page, writer):
    page.goto(writer.url)
    page.get_by_label("Type a line").fill("marmalade")
    expect(page.locator("#words .unknown")).to_have_count(1)
    writer.ask("add", AUTHORISED, lines=["marmalade sandwich"] * 9)
    expect(page.locator("#suggestions .text").first).to_have_text("sandwich")
    expect(page.locator("#words .unknown")).to_have_count(0)
    expect(page.locator("#lines")).to_have_text(f"{writer.http.get('/v1/stats').json()['lines']:,}")


def test_a_private_server_asks_for_its_token(page, private):
    page.goto(private.url)
    field = page.get_by_label("needs its token")
    field.fill("not-the-token")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    field.fill(TOKEN)
    field.press("Enter")
    expect(page.locator("#suggestions .text").first).to_have_text("I")
    expect(field).to_be_hidden()


def test_it_has_a_light_and_a_dark_look(page, reader):
    page.goto(reader.url)
    for scheme, background in {"light": "rgb(245, 243, 238)", "dark": "rgb(18, 21, 26)"}.items():
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)
