"""Whatever a template says, it renders or throws an error that a script can catch."""

from contextlib import suppress

from hypothesis import example, given
from hypothesis import strategies as st

from pcx_worker.errors import OperationError
from pcx_worker.js.stdlib.templates import Templates
from pcx_worker.js.template.values import FUNCTIONS
from support.fuzzing import examples, spliced, values

OPERANDS = st.sampled_from(
    [
        *(".", "$", ".a", ".a.B", ".list", "$x", "nil", "true", "(len .list)", "(.a).b", '""'),
        *("0", "-1", "3", "0x1f", "1.5", "1e999", "1j", "1_", "1114112", "9" * 30, "`<é>`"),
        *(r'"\ud800"', r'"\400"', r'"\x"', '"%c"', '"%5.2f"', '"%q %v"', f'"%{"9" * 18}d"'),
    ]
)
COMMANDS = OPERANDS | st.builds(
    lambda name, operands: " ".join([name, *operands]),
    st.sampled_from([*FUNCTIONS, "and", "or"]),
    st.lists(OPERANDS, max_size=3),
)
ACTIONS = st.builds(
    lambda layout, commands: layout.replace("_", " | ".join(commands)),
    st.sampled_from(
        [
            *("{{_}}", "{{- _ -}}", "{{$x := _}}", "{{if _}}a{{else if _}}b{{end}}"),
            *("{{range $i, $x := _}}{{$x}}{{break}}{{end}}", "{{with _}}{{.}}{{end}}"),
            '{{block "b" _}}{{.}}{{end}}',
        ]
    ),
    st.lists(COMMANDS, min_size=1, max_size=2),
)
MARKUP = st.sampled_from(
    [
        *("<p>", "<a ", '<a href="', "<a href=/?", "<a onclick='", '<a style="', '<a srcset="'),
        *(
            "<script>",
            "</script>",
            "<style>",
            "url(",
            "<title>",
            "<!--",
            "/*",
            "`${",
            "&#",
            "&quot",
        ),
        *('"', "'", "/", ">", "\\", "<", "="),
    ]
)
TEMPLATES = st.lists(ACTIONS | MARKUP, min_size=1, max_size=5).map("".join)


@examples(150)
@given(TEMPLATES | TEMPLATES.flatmap(spliced), values)
@example("{{" + "(" * 2000 + "}}", None)
@example("{{if 1}}" * 2000, None)
@example('{{printf "%c" 1114112}}', None)
@example('{{printf "%999999999999999999d" 1}}', None)
def test_any_template(text, value):
    with suppress(OperationError):
        Templates().load_string(text).render({"a": value, "list": [value, 1.5]})
