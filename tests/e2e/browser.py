"""The page at /, and other pages that try the server, in headless Chromium. `make test-browser` runs these."""

import http.server
import re
import shutil
import threading
from urllib.parse import urlsplit

import pytest
import vision_files
from playwright.sync_api import Error, expect, sync_playwright
from scripted import AFTER_THOUGHT, QWEN, TURN, rule

MARKDOWN = """## Plan

Use **bold**, *slant*, `a*b*c`, snake_case_name and [a link](https://example.com/a).

1. First
   - nested
2. Second

| Name | Size |
|---|---|
| café 🐎 | 2 |

```python
if a < b:

    print("**")
```"""
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script> [x](javascript:alert(1))'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "these tests need Chromium on the PATH"
    # Names under .test lead to this machine, and no other name leads anywhere.
    rules = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[rules, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 900, "height": 700}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture(scope="module")
def model(serve_scripted):
    with serve_scripted(*QWEN, "--metrics", "--api-prefix", "/llm", "--reasoning-loop-guard", "off") as running:
        yield running


def answers(model, text, **options):
    model.says(rule(f"Let me see.\n{AFTER_THOUGHT}{text}", after=f"{TURN}<think>\n"), **options)


def ask(page, text="Hello"):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    return page.get_by_label("Reply", exact=True).last


def finished(reply):
    expect(reply).to_have_attribute("aria-busy", "false")
    return reply


def test_markdown_and_folded_reasoning_with_nothing_from_elsewhere(page, model):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    answers(model, MARKDOWN)
    page.goto(model.url + "/llm")
    reply = finished(ask(page))
    shown = {"h3": "Plan", "strong": "bold", "em": "slant", "p code": "a*b*c", "ol ul li": "nested", "a": "a link"}
    for selector, text in shown.items():
        assert reply.locator(selector).all_inner_texts() == [text]
    assert reply.locator("td").all_inner_texts() == ["café 🐎", "2"]
    assert reply.locator("pre").inner_text() == 'if a < b:\n\n    print("**")'
    expect(reply.locator("details p")).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(reply.locator("details p")).to_have_text("Let me see.")
    assert all(url.startswith(model.url + "/llm") for url in requested)


def test_text_never_becomes_markup(page, model):
    answers(model, MARKUP)
    page.goto(model.url + "/llm/")
    assert finished(ask(page, MARKUP)).locator(".answer").inner_text().strip() == MARKUP
    assert page.locator("#turns :is(img, script, a)").count() == 0


def test_markdown_that_is_cut_short_or_perverse_still_renders(page, model):
    page.goto(model.url + "/llm/")
    texts = [MARKDOWN[:end] for end in range(len(MARKDOWN))] + [mark * 3000 for mark in ("> ", "- ", "**a ", "[", "`")]
    render = """async (texts) => {
        const { renderMarkdown } = await import("./page/markdown.js");
        const [growing, fresh] = [0, 1].map(() => document.createElement("div"));
        return texts.filter((text) => {
            fresh.replaceChildren();
            [growing, fresh].forEach((node) => renderMarkdown(text, node));
            return !growing.isEqualNode(fresh);
        });
    }"""
    assert page.evaluate(render, texts) == []


def test_the_switch_colours_tokens_and_the_server_view_counts_them(page, model):
    text = "The horse 🐎 runs over the hill and back again. " * 6
    answers(model, text)
    page.goto(model.url + "/llm/")
    reply = finished(ask(page))
    expect(reply.locator(".tokens")).to_be_hidden()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    assert text.strip() in reply.locator(".tokens").inner_text()
    assert reply.locator(".tokens [data-source=history]").count() > 10
    expect(page.locator("#pace")).to_have_text(re.compile(r"[\d.]+ tokens/s · [\d.]+× plain decoding"))

    page.get_by_role("link", name="Server").click()
    view = page.locator("#server-view")
    expect(view).to_contain_text(re.compile(r"by sourcehistory\d+% of.*1 ahead\d+% of.*0: idle"))
    expect(view).to_contain_text(re.compile(r"Cost of a pass1 token[\d.]+ ms · 1.00×2 tokens.*Memory: host.*context"))
    assert not re.search("NaN|undefined|Infinity", view.inner_html())


def test_stop_retry_and_a_second_turn(page, model):
    answers(model, " ".join(map(str, range(900))), pass_ms=30)
    page.goto(model.url + "/llm/")
    reply = ask(page)
    expect(reply.locator(".answer")).to_contain_text("1 2")
    page.get_by_role("button", name="Stop").click()
    expect(reply).to_contain_text("Stopped")

    answers(model, "Again.")
    page.get_by_role("button", name="Retry").click()
    expect(finished(reply).locator(".answer")).to_have_text("Again.")
    with page.expect_request("**/completions") as sent:
        ask(page, "More")
    assert [message["content"] for message in sent.value.post_data_json["messages"]] == ["Hello", "Again.", "More"]
    page.get_by_role("button", name="New chat").click()
    expect(page.locator("#welcome")).to_be_visible()


PASTE = """([bytes, type]) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([Uint8Array.from(bytes)], "pasted", { type }));
    message.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""


def test_images_are_attached_pasted_removed_and_sent(page, serve):
    files = [vision_files.encoded(vision_files.picture(96, 96, seed)) for seed in range(3)]
    model, projector = vision_files.files()
    with serve("-m", model, "--mmproj", projector, "-n", 4) as server:
        page.goto(server.url)
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Attach images").click()
        chooser.value.set_files([{"name": f"{n}.png", "mimeType": "image/png", "buffer": files[n]} for n in (0, 1)])
        page.get_by_role("button", name="Remove 1.png").click()
        page.evaluate(PASTE, [[1], "image/gif"])
        expect(page.get_by_role("alert")).to_contain_text("not a JPEG")
        page.evaluate(PASTE, [list(files[2]), "image/png"])
        expect(page.locator("#attachments img")).to_have_count(2)
        with page.expect_request("**/completions") as sent:
            expect(finished(ask(page, "Look"))).to_contain_text("4 tokens")
        *images, text = sent.value.post_data_json["messages"][0]["content"]
        assert [image["image_url"]["url"] for image in images] == [vision_files.data_url(files[n]) for n in (0, 2)]
        assert (text["text"], server.log.count("encoded an image")) == ("Look", 2)
        assert page.locator("img[src^='data:']").evaluate_all("all => all.map((i) => i.naturalWidth)") == [96, 96]


def test_a_server_without_a_projector_takes_no_image(page, model):
    page.goto(model.url + "/llm/")
    page.evaluate(PASTE, [[1], "image/png"])
    expect(page.get_by_role("alert")).to_contain_text("--mmproj")
    expect(page.locator("#attach")).to_be_hidden()


def test_the_key_and_sampling_settings(page, serve_scripted):
    with serve_scripted(*QWEN, "--api-key", "s3cret") as keyed:
        answers(keyed, "One two three four five six seven eight nine ten.")
        page.goto(keyed.url.replace("127.0.0.1", "public.test"))
        expect(page.get_by_role("status")).to_contain_text("API key")
        page.get_by_role("button", name="Settings").click()
        page.get_by_label("API key").fill("s3cret")
        page.get_by_label("Longest reply").fill("9")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_be_hidden()
        page.reload()
        expect(finished(ask(page))).to_contain_text(re.compile("9 tokens.*Cut short"))
        page.get_by_role("link", name="Server").click()
        expect(page.locator("#server-view")).to_contain_text("start the server with --metrics")


def test_a_narrow_dark_window(page, model):
    answers(model, MARKDOWN.replace("print", "long_" * 40))
    page.set_viewport_size({"width": 340, "height": 640})
    page.emulate_media(color_scheme="dark")
    page.goto(model.url + "/llm/")
    finished(ask(page, "x" * 200))
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 24, 28)"
    assert page.evaluate("[document.documentElement, scroller].every((box) => box.scrollWidth <= box.clientWidth)")


@pytest.fixture(scope="module")
def other_site():
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<body>")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://other.test:{site.server_port}"
        site.shutdown()


POST = """(url) => fetch(url, { method: "POST", body: '{"content": "a"}', headers: { Authorization: "Bearer k" } })
    .then((reply) => reply.status)"""


@pytest.mark.parametrize("host", ["127.0.0.1", "lan.test"])
def test_another_site_can_neither_fetch_nor_post_a_form(page, model, other_site, host):
    url = f"http://{host}:{urlsplit(model.url).port}/llm/tokenize"
    page.goto(other_site)
    with pytest.raises(Error, match="Failed to fetch"):
        page.evaluate(POST, url)
    page.set_content(f'<form method="post" enctype="text/plain" action="{url}"><button>Go</button></form>')
    with page.expect_response(url) as posted:
        page.get_by_text("Go").click()
    assert posted.value.status == 403


def test_a_listed_site_can(page, serve_scripted, other_site):
    with serve_scripted("--cors-origins", other_site, "--api-key", "k") as listed:
        page.goto(other_site)
        assert page.evaluate(POST, listed.url + "/tokenize") == 200


def test_a_page_whose_name_was_pointed_here_reads_nothing(page, model):
    page.goto(model.url.replace("127.0.0.1", "rebound.test") + "/llm/")
    assert page.evaluate(POST, "tokenize") == 403
    disguised = '{ headers: { "Accept-Language": "", "User-Agent": "curl", "Sec-Fetch-Mode": "cors" } }'
    assert page.evaluate(f'fetch("props", {disguised}).then((reply) => reply.status)') == 403
