"""What the tests of the page share."""

from playwright.sync_api import expect

import relspace

expect.set_options(timeout=60_000)


def expect_hits(page, service, query, k=20, **options):
    hits = relspace.open_index(service.folder).search(query, k, **options)
    expect(page.locator("#hits p")).to_have_text([hit["text"] for hit in hits])
    expect(page.locator("#hits mark.head")).to_have_text([hit["h"]["name"] for hit in hits])
    expect(page.locator("#hits mark.tail")).to_have_text([hit["t"]["name"] for hit in hits])
    expect(page.locator("#hits .score")).to_have_count(len(hits))
    expect(page.locator("#map circle")).to_have_count(len(hits))
    return hits


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
