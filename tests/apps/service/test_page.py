import json

from playwright.sync_api import expect

import relspace
from tests.apps.service.browsing import expect_hits, press


def test_keyboard_marks_count_code_points_and_the_link_restores_them(page, service):
    page.goto(service.url)
    page.fill("#text", "😀𠮷北京 Ada married 🎉威廉")
    press(page, "End", *["Shift+ArrowLeft"] * 2, "Alt+2", "Home", *["ArrowRight"] * 4)
    with page.expect_request("**/search") as sent:
        press(page, *["Shift+ArrowRight"] * 5, "Alt+1")
    (query,) = sent.value.post_data_json["query"]
    assert (query["h"]["pos"], query["t"]["pos"]) == ([5, 8], [18, 20])
    expect_hits(page, service, query)

    page.fill("[name=k]", "5")
    page.fill("[name=label]", "born in")
    page.check("[name=hide_names]")
    expect_hits(page, service, query, 5, label="born in", hide_names=True)
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("#backdrop mark")).to_have_text(["Ada", "威廉"])
    expect_hits(page, service, query, 5, label="born in", hide_names=True)


def test_mouse_marks_follow_edits_and_show_votes_and_the_classifier(page, service):
    page.goto(service.url)
    page.fill("#text", "Ada married William")
    page.dblclick("#text", position={"x": 25, "y": 25})
    page.click("#mark-h")
    page.click("#search")
    expect(page.locator("#status")).to_contain_text("Mark both")
    page.dblclick("#text", position={"x": 165, "y": 25})
    page.click("#mark-t")
    query = "<e1>Ada</e1> married <e2>William</e2>"
    expect_hits(page, service, query)
    votes = relspace.open_index(service.folder).votes(query, 20)
    expect(page.locator("#votes b")).to_have_text([str(vote["votes"]) for vote in votes])
    (prediction,) = service.engine.version.classifier.predict([query])
    expect(page.locator("#prediction b")).to_have_text(prediction.relation)
    expect(page.locator("#reason")).to_be_hidden()

    press(page, "Home")
    page.keyboard.insert_text("A 🎉 ")
    expect(page.locator("#backdrop mark")).to_have_text(["Ada", "William"])
    page.click("#swap")
    expect_hits(page, service, "A 🎉 <e2>Ada</e2> married <e1>William</e1>")
    page.focus("#text")
    press(page, "End", "Backspace")
    expect(page.locator("#backdrop mark")).to_have_text(["Ada"])


def test_examples_words_more_like_this_and_back(page, service):
    page.goto(service.url)
    page.locator("#examples button").first.click()
    expect_hits(page, service, service.engine.version.info["examples"][0])
    page.go_back()
    page.locator("#phrases button", has_text="born in").click()
    hits = expect_hits(page, service, "born in")
    page.get_by_text("More like this").nth(3).click()
    more = expect_hits(page, service, hits[3])
    page.get_by_text("Add to query").nth(9).click()
    page.reload()
    expect_hits(page, service, [hits[3], more[9]])
    page.locator("#votes button").first.click()
    expect_hits(page, service, [hits[3], more[9]], label=page.input_value("[name=label]"))


def test_indexed_markup_stays_text_and_wide_characters_keep_their_marks(page, service):
    page.goto(f"{service.url}/#q=a&entity=%3Cb%3EEve%3C/b%3E")
    expect_hits(page, service, "a", entity="<b>Eve</b>")
    page.get_by_text("Add to query").click()
    page.get_by_text("More like this").click()
    expect(page.locator("#backdrop mark")).to_have_text(["<b>Eve</b>", "</script>Mal"])
    expect(page.locator("#hits .row span")).to_have_text(["<i>label</i>", "<u>id</u>"])
    assert page.locator("main :is(img, i, u, script)").count() == 0

    page.fill("[name=entity]", "威廉")
    page.fill("#text", "<e1>Zoë</e1> wed <e2>😀 Bo</e2>!")
    press(page, "Enter")
    expect_hits(page, service, "<e1>Zoë</e1> wed <e2>😀 Bo</e2>!", entity="威廉")
    page.get_by_text("More like this").click()
    expect(page.locator("#backdrop mark")).to_have_text(["Ada", "威廉"])


def test_the_reason_marks_the_trigger_and_stays_text(page, explaining_service):
    page.goto(explaining_service.url)
    page.fill("#text", "😀<u><e1>ab</e1> married <e2>cd</e2> .")
    press(page, "Enter")
    expect(page.locator("#explained")).to_have_text("😀<u>ab married cd .")
    expect(page.locator("#explained mark.trigger")).to_have_text("married")
    expect(page.locator("#grounds bdi")).to_have_text(["<i>PER</i> → ORG", "“married”"])
    expect(page.locator("#grounds b")).to_have_text(["0.25", "1.00"])
    expect(page.locator("#derived")).to_be_visible()
    assert page.locator("main :is(i, u)").count() == 0

    page.fill("#text", "😀<u><e1>ab</e1> of <e2>cd</e2> .")
    press(page, "Enter")
    expect(page.locator("#grounds .trigger bdi")).to_have_text("none")
    expect(page.locator("#explained mark")).to_have_count(0)


def test_the_start_screen_lists_the_groups_and_each_is_a_query(page, service):
    groups = relspace.discover(service.folder)
    page.goto(service.url)
    expect(page.locator("#groups button")).to_have_text([group["phrase"] for group in groups])
    page.locator("#groups li").nth(1).click()
    expect_hits(page, service, groups[1]["query"])


def test_a_filter_suggests_names_and_holds_for_its_own_end(page, service):
    page.goto(f"{service.url}/#q=born+in")
    page.type("[name=tail]", "redm")
    expect(page.locator("#tail-names option").first).to_have_attribute("value", "Redmarsh")
    page.fill("[name=tail]", "redmarsh")
    page.check("[name=per]")
    page.reload()
    assert expect_hits(page, service, "born in", tail="redmarsh", per="sentence")


def test_judgements_teach_the_query_survive_a_reload_and_download_as_rows(page, service, tmp_path):
    page.goto(f"{service.url}/#q=born+in")
    hits, lesson = expect_hits(page, service, "born in"), relspace.open_index(service.folder).teach("born in")
    press(page, "End", "ArrowDown", "y")
    expect(page.locator("#status")).to_contain_text("useful to judge for these words, taught by 1 judgement")
    kept = [hit["text"] for hit in hits[:2]]
    useful = [hit for hit in lesson.accept(hits[0]).to_judge(20) if hit["text"] not in kept]
    expect(page.locator("#hits p")).to_have_text(kept + [hit["text"] for hit in useful])
    press(page, "n")
    expect(page.locator("#status")).to_contain_text("2 judgements")
    page.locator("#hits .accept").nth(2).dblclick()
    expect(page.locator("#tally")).to_have_text("2 accepted, 1 rejected")

    page.reload()
    lesson.reject(hits[1]).accept(useful[0])
    expect_hits(page, service, "born in", accepted=[hits[0], useful[0]], rejected=[hits[1]])
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    assert path.name == "born in.jsonl" and [*map(json.loads, path.read_text().splitlines())] == lesson.rows()

    page.click("text=All judgements")
    page.locator("#judged button").first.click()
    expect(page.locator("#tally")).to_have_text("1 accepted, 1 rejected")
    page.goto(f"{service.url}/#q=married+to")
    expect(page.locator("#tally")).to_have_text("0 accepted, 0 rejected")


def test_the_api_docs_need_no_outside_assets(page, service):
    page.goto(f"{service.url}/docs")
    expect(page.get_by_text("/search-many").first).to_be_visible()
