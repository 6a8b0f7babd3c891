"""The page when things change under it, go wrong, or are done by touch or with an input method."""

import re

import pytest
from playwright.sync_api import expect

import relspace
from relspace.data.json_lines import from_record
from relspace.data.marked_text import to_marked
from tests.apps.service.browsing import expect_hits, press
from tests.searching import sentences

TOKEN = "a-token-for-this-test"
MARKED = "<e1>Ada</e1> married <e2>William</e2>."
OLD = re.compile("old")


def search(page, text):
    page.fill("#text", text)
    press(page, "Enter")


def test_a_removed_row_leaves_the_starters_the_count_and_the_hits(page, start_service):
    service = start_service()
    page.goto(service.url)
    first, second = service.engine.version.info["examples"][:2]
    expect(page.locator("#examples button").first).to_have_text(first["text"])
    left = len(relspace.remove_from_index([from_record(first)], service.folder))
    expect(page.locator("#about")).to_contain_text(f"{left} sentences")
    expect(page.locator("#start")).not_to_contain_text(first["text"])

    search(page, to_marked(from_record(second)))
    expect(page.locator("#hits p").first).to_have_text(second["text"])
    relspace.remove_from_index([from_record(second)], service.folder)
    expect(page.locator("#status")).to_contain_text("The index has changed")
    expect(page.locator("#hits")).not_to_contain_text(second["text"])


def test_a_token_goes_to_its_own_box_and_a_wrong_one_is_not_accepted(page, start_service):
    service = start_service(TOKEN)
    page.goto(f"{service.url}/#q=born+in")
    for wrong in (f"“{TOKEN}”", f"{TOKEN}ж", "wrong"):
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.insert_text(wrong)
        press(page, "Enter")
        expect(page.locator("#refusal")).to_have_text("That token was not accepted.")
        page.reload()
    expect(page.locator("#token")).to_be_focused()
    page.keyboard.insert_text(f" {TOKEN} ")
    press(page, "Enter")
    expect_hits(page, service, "born in")
    assert TOKEN not in page.url + page.input_value("#text") + page.input_value("#token")
    page.reload()
    expect_hits(page, service, "born in")


def test_a_typed_classifier_says_what_it_needs_and_any_failure_shows(page, start_service, tiny_bert):
    model = relspace.train_classifier(sentences(20), tiny_bert, marking="typed-marker", epochs=1)
    service = start_service()
    relspace.build_index(sentences(20), service.folder, model, overwrite=True)
    service.engine.refresh()
    page.goto(service.url)
    search(page, MARKED)
    expect(page.locator("#prediction")).to_contain_text("needs both entities' types")
    page.fill("[name=head_type]", "PER")
    page.fill("[name=tail_type]", "A")
    press(page, "Enter")
    expect(page.locator("#prediction b")).to_be_visible()
    page.route("**/classify", lambda route: route.fulfill(status=503, json={"detail": "too busy"}))
    press(page, "Enter")
    expect(page.locator("#prediction")).to_contain_text("too busy")


def test_a_double_click_adds_one_example_and_says_so_far_down_the_list(page, service):
    page.goto(f"{service.url}/#q=born+in")
    hits = expect_hits(page, service, "born in")
    page.get_by_text("Add to query").nth(15).hover()
    for count in (1, 2):  # the list is drawn again between the two clicks
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect_hits(page, service, ["born in", hits[15]])
    expect(page.locator("#also li")).to_have_count(1)
    expect(page.locator("#status")).to_contain_text("Added to the query")
    expect(page.locator("#status")).to_be_in_viewport(ratio=1)
    expect(page.locator("#text")).not_to_be_in_viewport()


def test_hits_look_old_after_an_edit_and_while_the_service_hangs(page, service):
    page.clock.install()
    page.goto(f"{service.url}/#q=born+in")
    expect_hits(page, service, "born in")
    press(page, "End", "s")
    expect(page.locator("#results")).to_have_class(OLD)
    expect(page.locator("#status")).to_contain_text("The query has changed")
    press(page, "Backspace")
    expect(page.locator("#results")).not_to_have_class(OLD)

    page.route("**/search", lambda _: None)
    search(page, "married to")
    page.clock.run_for(1_000)
    expect(page.locator("#status")).to_have_text("Searching… The hits below are for the earlier query.")
    page.clock.run_for(30_000)
    expect(page.locator("#status")).to_contain_text("did not answer within 30 seconds")
    expect(page.locator("#results")).to_have_class(OLD)
    page.unroute("**/search")
    press(page, "Enter")
    expect_hits(page, service, "married to")
    expect(page.locator("#results")).not_to_have_class(OLD)


def test_marks_go_with_the_text_that_is_replaced(page, service):
    page.goto(service.url)
    for pasted in ("Adam met Eve.", "Ada met William."):
        page.fill("#text", MARKED)
        press(page, "ControlOrMeta+a")
        page.keyboard.insert_text(pasted)
        expect(page.locator("#backdrop mark")).to_have_count(0)
    page.fill("#text", MARKED)
    press(page, "Home", *["ArrowRight"] * 3, "m")
    expect(page.locator("#backdrop mark")).to_have_text(["William"])


def test_every_label_gets_its_votes_and_the_number_of_results_mends_itself(page, service):
    page.goto(f"{service.url}/#q=born+in")
    for typed, k in (("", 20), ("9999", 200)):
        page.fill("[name=k]", typed)
        press(page, "Enter")
        expect(page.locator("[name=k]")).to_have_value(str(k))
        expect(page.locator("#hits li")).to_have_count(k)
    votes = relspace.open_index(service.folder).votes("born in", 200)
    assert len(votes) > 7
    expect(page.locator("#votes button")).to_have_text([vote["label"] for vote in votes])


def test_the_focus_has_a_place_after_each_action(page, service):
    def act(control, then):
        control.focus()
        press(page, "Enter")
        expect(page.locator(then)).to_be_focused()

    page.goto(service.url)
    act(page.locator("#phrases button").first, "#hits li:first-child")
    act(page.get_by_text("Add to query").nth(4), "#hits li:nth-child(5)")
    act(page.get_by_text("Remove"), "#search")
    expect(page.locator("#status")).to_contain_text("nearest to these words")
    act(page.get_by_text("More like this").nth(4), "#hits li:first-child")
    page.locator("#votes button").first.press("Enter")
    expect(page.locator("#votes button")).to_have_count(1)
    expect(page.locator("#votes button")).to_be_focused()
    act(page.locator("#unmark"), "#text")


def test_back_returns_to_the_same_place_in_the_list(page, service):
    page.goto(f"{service.url}/#q=born+in")
    hits = expect_hits(page, service, "born in")
    (more := page.get_by_text("More like this").nth(15)).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    more.click()
    expect_hits(page, service, hits[15])
    assert page.evaluate("scrollY") == 0 < place
    page.go_back()
    expect_hits(page, service, "born in")
    assert page.evaluate("scrollY") == pytest.approx(place, abs=2)


def luminance(colour):
    parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.05 + sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def test_buttons_have_enough_contrast(page, service):
    page.goto(f"{service.url}/#q=born+in")
    expect_hits(page, service, "born in")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        inks = page.locator(".marker, .quiet, .accept").evaluate_all(
            "x => x.map(n => getComputedStyle(n).color)"
        )
        grounds = page.locator("body, #query").evaluate_all(
            "x => x.map(n => getComputedStyle(n).backgroundColor)"
        )
        ratios = [luminance(ink) / luminance(ground) for ink in inks for ground in grounds]
        assert min(max(ratio, 1 / ratio) for ratio in ratios) >= 4.5


def test_on_a_phone_marks_are_made_by_touch_and_the_classifier_comes_first(phone, service):
    phone.goto(service.url)
    phone.fill("#text", "Ada married William")
    box = phone.locator("#text").bounding_box()
    for x, marker in ((25, "#mark-h"), (165, "#mark-t")):
        for _ in range(2):
            phone.touchscreen.tap(box["x"] + x, box["y"] + 25)
        phone.tap(marker)
    expect_hits(phone, service, "<e1>Ada</e1> married <e2>William</e2>")
    assert phone.locator("#classified").bounding_box()["y"] < phone.locator("#hits").bounding_box()["y"]
    phone.locator("#hits .reject").first.tap()
    expect(phone.locator("#tally")).to_have_text("0 accepted, 1 rejected")
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


def test_composed_input_moves_the_marks_and_its_enter_does_not_search(page, service):
    page.goto(service.url)
    page.fill("#text", "<e1>阿达</e1><e2>威廉</e2>")
    press(page, "Home", "ArrowRight", "ArrowRight")
    method = page.context.new_cdp_session(page)
    for spelt in ("j", "jia", "jia gei"):
        method.send(
            "Input.imeSetComposition",
            {"text": spelt, "selectionStart": len(spelt), "selectionEnd": len(spelt)},
        )
    expect(page.locator("#backdrop")).to_contain_text("阿达jia gei威廉")
    method.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "code": "Enter"})
    method.send("Input.insertText", {"text": "嫁给"})
    expect(page.locator("#backdrop mark")).to_have_text(["阿达", "威廉"])
    assert "#" not in page.url
    press(page, "Enter")
    expect_hits(page, service, "<e1>阿达</e1>嫁给<e2>威廉</e2>")
