"""What the browser tests do to a page, and look for in it."""

from playwright.sync_api import expect

expect.set_options(timeout=15_000)  # This only keeps a failure from hanging.
MARKUP = '<img src="x"><b id="made">bold</b>'
ORDER = """{
  "id": 12345678901234567890,
  "9": "a, b: {c}",
  "1": [
    1.50,
    {}
  ],
  "status": "shipped"
}"""


def say(tab, text):
    tab.get_by_label("Message").fill(text)
    tab.keyboard.press("Enter")


def press(tab, name):
    """By keyboard, which shows that it can be, and does not wait for frames as a click does."""
    tab.get_by_role("link", name=name, exact=True).or_(
        tab.get_by_role("button", name=name, exact=True)
    ).last.press("Enter")


def region(tab, name):
    return tab.get_by_role("region", name=name, exact=True)


def shows(where, *texts):
    for text in texts:
        expect(where).to_contain_text(text)


def fits(tab):
    tab.set_viewport_size({"width": 380, "height": 800})
    return tab.evaluate("document.documentElement.scrollWidth") <= 380
