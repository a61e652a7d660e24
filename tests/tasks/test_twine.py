"""What a reader sees of a Twine story, in each story format and in published HTML."""

import html
import json
from pathlib import Path

import pytest

from lightning_rl.errors import InputError
from lightning_rl.tasks.text_games.story import StoryEnv


def yard(body, story_format):
    """The body starts on line 6. Gives the text, and each choice with the text that it leads to."""
    rest = ":: Barn [reward:1]\nHay.\n:: Well \\[old\\]\nWater.\n"
    data = json.dumps({"start": "Yard", "format": story_format})
    Path("farm.twee").write_text(f":: StoryData\n{data}\n:: Gate\nOut.\n:: Yard\n{body}\n{rest}", encoding="utf-8")
    env = StoryEnv("farm.twee", rewards={"Gate": 1})
    node = env.nodes[env.start]
    return node.text, {label: env.nodes[to].text for label, to in zip(node.labels, node.targets, strict=True)}


@pytest.mark.parametrize(
    ("story_format", "link", "label"),
    [
        ("Harlowe", '(link-goto: "Go in", "Barn")', "Go in"),
        ("Harlowe", "(LinkGoto:'Barn',)", "Barn"),
        ("Harlowe", '(link-goto:\n"Say \\"hi\\" (twice)",\n"Barn")', 'Say "hi" (twice)'),
        ("Harlowe", '(link: "Go in")[(go-to: "Barn")]', "Go in"),
        ("Harlowe", '(color: red)+(link-reveal-goto: "Go in", "Barn")[]', "Go in"),
        ("Harlowe", '[[<img src="b.png" alt="Red door">->Barn]]', "Red door"),
        ("Harlowe", '[[<img src="b.png">->Barn]]', "Barn"),
        ("Harlowe", "|way>[ [[Go in->Barn]] ]", "Go in"),
        ("SugarCube", '<<link "Go in" "Barn">><</link>>', "Go in"),
        ("SugarCube", "<<button 'Go in' Barn>>\n<</button>>", "Go in"),
        ("SugarCube", "<<link [[Go in|Barn]]>><</link>>", "Go in"),
        ("SugarCube", '<<link "Go in">><<goto "Barn">><</link>>', "Go in"),
        ("SugarCube", "<<link [img[Red door|b.png][Barn]]>><</link>>", "Red door"),
        ("SugarCube", "[>img[Red door|b.png][Barn]]", "Red door"),
        ("SugarCube", "[img[b.png][Barn]] [img[b.png][https://example.org]]", "Barn"),
        ("SugarCube", '<a data-passage="Barn"><img src="b.png" title="Red door"></a>', "Red door"),
        ("SugarCube", '<map><area alt="Red door" data-passage="Barn"></map><img data-passage="Gate">', "Red door"),
        ("SugarCube", "<button class='x' data-passage=Barn>\nGo in\n</button>", "Go in"),
        ("Snowman", '<a href="javascript:void(0)" data-passage="Barn">Go in</a>', "Go in"),
        ("Chapbook", "> {link to: 'Barn', label: 'Go in'}", "Go in"),
        ("Chapbook", "{link to: 'Barn'}", "Barn"),
    ],
)
def test_each_way_to_write_a_plain_link(story_format, link, label):
    assert yard(f"Mud.\n{link}\n[[Gate]]", story_format) == ("Mud.", {label: "Hay.", "Gate": "Out."})


def test_a_link_macro_can_name_what_brackets_cannot():
    assert yard('Try (link-goto: "it", "Well [old]").\n[[Barn]]', "") == ("Try it.", {"it": "Water.", "Barn": "Hay."})


@pytest.mark.parametrize(
    ("story_format", "body", "text"),
    [
        ("Harlowe", "Mud.|a)[ [more] [[Barn]]\n(set: $x to 1)]\n[[Gate]]", "Mud."),
        ("Harlowe", "Mud.[Psst [[Barn]]](a|\n[[Gate]]", "Mud."),
        ("Harlowe", "Mud.(hidden:)[[[Barn]]]\n[[Gate]]", "Mud."),
        ("Harlowe", "[Mud.]<a|\n[[Gate]]\n|b)[==\nPsst ] [[Barn]]", "Mud."),
        ("Harlowe", "Type `[[Barn]]`.\n[[Gate]]", "Type [[Barn]]."),
        ("", "Mud.|a)[[[Barn]]]\n[[Gate]]", "Mud."),
        ("SugarCube", 'Type """[[Barn]]""".\n[[Gate]]', "Type [[Barn]]."),
        ("SugarCube", 'Mud.<div style="display: none"><div>Psst</div>[[Barn]]</div>\n[[Gate]]', "Mud."),
        ("SugarCube", "Ann: hi\n--\n[note]\n|a)[b]\n[[Gate]]", "Ann: hi -- note |a)b"),
        ("Snowman", '<p class="hidden-gem">Mud.</p><a hidden data-passage="Barn">In</a>\n[[Gate]]', "Mud."),
        ("Snowman", "![A puddle](p.png)Mud.\n[[Gate]]", "Mud."),
        ("Chapbook", "boots: 2\n--\nMud.\n[TODO]\n[[Barn]]\n[after 1s; append]\nRain.\n[[Gate]]", "Mud. Rain."),
        ("Chapbook", "[CSS]\np {color: red}\n[cont'd]\n{embed image: 'a.png', alt: '}'}Mud.\n[[Gate]]", "Mud."),
        ("Chapbook", "[note]\n[[Barn]]\n[Later that day]\n[[Gate]]", "Later that day"),
        ("", "Mud.\n[note]\n[[Barn]]\n[continue]\n[[Gate]]", "Mud."),
    ],
)
def test_only_what_a_reader_sees_is_read(story_format, body, text):
    assert yard(body, story_format) == (text, {"Gate": "Out."})


@pytest.mark.parametrize(
    ("story_format", "code"),
    [
        ("Harlowe", "|a)[[[Barn]]](show: ?a)"),
        ("Harlowe", "|a)[ [[Barn]]"),
        ("Harlowe", '(css: "display:none")[[[Barn]]]'),
        ("Harlowe", '(link-goto: "In", $where)'),
        ("Harlowe", '(link-goto: "In", "Ba" + "rn")'),
        ("Harlowe", '(link: "In")[Nothing.]'),
        ("Harlowe", '(link-reveal-goto: "In", "Barn")[(set: $x to 1)]'),
        ("SugarCube", '<<link "In" "Barn">><<set $x to 1>><</link>>'),
        ("SugarCube", '<<link "In" $where>><</link>>'),
        ("SugarCube", '<<link "In">><</link>>'),
        ("SugarCube", "[img[b.png][Barn][setup.go()]]"),
        ("SugarCube", '<a data-passage="Barn" data-setter="$x to 1">In</a>'),
        ("SugarCube", '<a data-passage="Barn">In'),
        ("SugarCube", '<div hidden><<goto "Barn">></div>'),
        ("Snowman", "<b onclick=\"story.show('Barn')\">In</b>"),
        ("Chapbook", "You have {boots} boots."),
        ("Chapbook", "[after 1s; if boots]"),
        ("Chapbook", "[JavaScript]"),
        ("Chapbook", "{text input for: 'name'}"),
        ("Chapbook", "config.footer.left: '[[Barn]]'\n--"),
    ],
)
def test_what_needs_the_storys_code_is_refused(story_format, code):
    with pytest.raises(InputError, match=r"^farm\.twee, line 7, passage 'Yard': .*(steers|closed)"):
        yard(f"\n{code}\n[[Gate]]", story_format)


def test_only_colons_at_the_start_of_a_line_begin_a_passage():
    assert yard("A sign:\n\t:: Shut\n :: Barn\n[[Gate]]", "")[0] == "A sign: :: Shut :: Barn"


ARCHIVE = f"""<tw-storydata name="Farm" startnode="7" format="Chapbook" hidden>
<script type="text/twine-javascript">let a = "<tw-passagedata name='Fake'>";</script><tw-tag name="a"></tw-tag>
<tw-passagedata pid="1" name="Tom&#39;s barn" tags="warm reward:4">Hay &amp; straw.</tw-passagedata>
<tw-passagedata pid="7"
 name="Yard" tags>{html.escape("boots: 2\n--\n<b>Mud.</b>\n:: Shut\n[[Go in->Tom's barn]]")}</tw-passagedata>
</tw-storydata>"""


def published(text):
    Path("farm.html").write_text(text, encoding="utf-8")
    return StoryEnv("farm.html")


@pytest.mark.parametrize("page", ["{}", "<!DOCTYPE html><body>{}<script>find('<tw-storydata>')</script></body>"])
def test_a_published_story_or_an_archive_of_one(page):
    env = published(page.format(ARCHIVE))
    assert env.reset()[0] == {"text": "Mud. :: Shut", "choices": ("Go in",)}
    assert env.step(0)[:3] == ({"text": "Hay & straw.", "choices": ()}, 4, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARCHIVE + "\n" + ARCHIVE, "line 11: this archive holds 2 stories"),
        (ARCHIVE.replace('startnode="7"', 'startnode="8"'), "line 1: startnode is '8'"),
        (ARCHIVE.replace('startnode="7"', ""), "line 1: the story has no start"),
        (ARCHIVE.replace("&gt;Tom", "&gt;Tim"), "line 9, passage 'Yard': the link to \"Tim's barn\" leads nowhere"),
        (ARCHIVE.replace('name="Yard"', ""), "line 4: a passage has no name"),
        (ARCHIVE.replace("Hay", "<b>Hay"), "line 3: <b> lies inside a passage"),
        (ARCHIVE.partition("Mud")[0], "line 4: this passage is never closed"),
        (ARCHIVE.replace("Hay", f"&#{'9' * 5000};"), "too long"),
        (ARCHIVE.replace("Hay", f"&amp;#{'9' * 5000};"), "too long"),
        ("<p>Not found</p>", "holds no Twine 2 story"),
    ],
    ids=range(10),
)
def test_a_fault_in_a_published_story_is_named(text, message):
    with pytest.raises(InputError, match=r"^farm\.html") as fault:
        published(text)
    assert message in str(fault.value)
