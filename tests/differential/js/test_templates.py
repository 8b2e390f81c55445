"""`$template` writes the same pages, and refuses the same templates."""

import pytest

DATA = {
    "text": "<b a='1'>\"Tom\" & Jerry+é</b>\n`${x}`\\/=",
    "markup": "<i title='>'>a &amp; b</i>",
    "link": "https://example.com/a b?c=é&d=%20%zz#(e)",
    "script": "javascript:alert(1)",
    "word": "red",
    "empty": "",
    "whole": 3,
    "half": 2.5,
    "floats": [1234567.5, 0.00001234, 100000.5],
    "on": True,
    "none": None,
    "list": ["a", 2, None, {"k": "<"}],
    "map": {"b": 1, "a": {"c": "deep"}},
}
PLACES = [
    *("<p>@</p>", "<title>@</title>", "<textarea>a < @</textarea>", "<!-- @ -->a", "<@>"),
    *('<a title="@">', "<a title='x@'>", "<a title=@ b>", "<a @>", '<a srcdoc="@">'),
    *('<a href="@">', '<a href="/a/@">', "<a href='/?q=@'>", "<img src=@>", '<a data-url=" @#@">'),
    *("<script>let a = @ / 2, b = '@';</script>@", '<script>f("\\"@", /"/, `@${ @ }`)</script>'),
    "<script>// it's @\n/* \" */ a = @</script>",
    *("<a onclick=\"f(@, '@', &quot;@&quot;)\">", '<script type="application/json">@</script>'),
    '<script type="text/template"><p>@</p></script>',
    *('<p style="color: @">', "<style>/* ' */ p { color: @; background: url('@') }</style>"),
]
ACTIONS = [
    *("files", "layout", "folder", "", "a {{- 1 -}} \n b {{/* }} */}} {{- /* c */ -}} d {{-3}}"),
    '{{"a\\n}}"}} {{`b"`}} {{1.5}} {{0x10}} {{true}} {{.floats}}',
    "{{.map.a.c}} {{.gone}} {{.gone.deeper}} {{(.map.a).c}} {{$.whole}} {{.none}}",
    "{{if .empty}}a{{else if .none}}b{{else if .list}}c{{else}}d{{end}}{{if .gone}}e{{end}}",
    "{{with .map.a}}{{.c}}{{$.word}}{{end}}",
    "{{with .empty}}a{{else with $x := .word}}{{$x}}{{.}}{{end}}",
    "{{range $i, $v := .list}}{{$i}}={{$v}},{{end}}{{range $k, $v := .map}}{{$k}}{{end}}",
    "{{range .gone}}a{{else}}b{{end}}{{range $n := 3}}{{$n}}{{end}}{{range .none}}c{{end}}",
    "{{range 9}}{{if eq . 1}}{{continue}}{{end}}{{if gt . 3}}{{break}}{{end}}{{.}}{{end}}",
    "{{$a := 1}}{{if .on}}{{$a = 2}}{{$a := 3}}{{$a}}{{end}}{{$a}}",
    '{{define "row"}}[{{.}}]{{end}}{{template "row" .word}}{{template "row"}}',
    "{{and .on .word}} {{or .empty .none 0}} {{not .gone}} {{and .none .none.a}} {{.word | or 0}}",
    '{{eq .word "a" "red"}} {{ne .whole 3}} {{lt .half 3.0}} {{ge "a" "b"}} {{eq .gone "a"}}',
    '{{len .list}} {{len "é"}} {{index .list 3 "k"}} {{index .map "z"}} {{slice .word 1 2}}',
    '{{print 1 2 "a" 3 .none}} {{println 1 "a"}} {{.word | printf "%s-%5s|%-4d|%q" "a" "b" 1}}',
    '{{printf "%.2f %03d %v %t %x %% %f %d %s" .half .whole .list .on 255 .whole .half}}',
    '{{.text | html}} <a href="/?q={{.text | urlquery}}">{{raw .markup}}',
    '<option {{if .on}}selected{{end}} value="{{.whole}}">1 < 2',
    '{{.item.Id}} {{.item.GetString "title"}} {{.item.Get "price"}}',
    "{{.due}} {{.item.Collection.Name}}",
    '{{range .items}}{{.GetBool "sold"}}{{end}}<script>a = {{.due}}</script>',
]
MISTAKES = [
    *("missing", "{{", "{{}}", "{{if .on}}", "{{end}}", "{{nothing 1}}", "{{$x}}", "{{break}}"),
    *("{{.word.a}}", "{{.none.a}}", "{{.item.id}}", "{{range .word}}{{end}}", '{{template "no"}}'),
    *("{{eq .whole .half}}", "{{len 1}}", "{{index .list 9}}", "{{1 2}}", "{{(1}}", '<a href="'),
]


def render(shop, text):
    return shop.compare("POST", "/render", json={"text": text, "data": DATA})


@pytest.mark.parametrize("place", PLACES)
def test_a_value_is_escaped_for_its_place(shop, place):
    for value in (*(f".{key}" for key in DATA), ".gone", "raw .markup"):
        theirs, report = render(shop, place.replace("@", f"{{{{{value}}}}}"))
        assert theirs.status_code == 200
        assert not report, report


@pytest.mark.parametrize("text", ACTIONS)
def test_actions_and_functions_write_the_same(shop, text):
    theirs, report = render(shop, text)
    assert theirs.status_code == 200
    assert not report, report


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_fails_on_both(shop, text):
    theirs, ours = shop.send("POST", "/render", json={"text": text, "data": DATA})
    assert ours.status_code == theirs.status_code >= 400


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("{{js .word}}", "the template function js"),
        ('<img srcset="{{.word}}">', "a template's value in srcset"),
        ("<script>/{{.word}}/</script>", "a script's regular expression"),
    ],
)
def test_the_rest_is_refused_by_name(shop, text, name):
    theirs, ours = shop.send("POST", "/render", json={"text": text, "data": DATA})
    assert (theirs.status_code, ours.status_code) == (200, 400)
    assert f"{name} is not supported" in (shop.pcx.folder / "server.log").read_text()
