import random
import unicodedata
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from lightning_rl.errors import InputError
from lightning_rl.tasks.text_games.graph import exact_returns
from lightning_rl.tasks.text_games.story import SHIPPED_STORY, StoryEnv
from lightning_rl.tasks.text_games.twine.markup import read_passage

CLEAN = """:: StoryTitle
Café

:: StoryData
{"start": "Café"}

:: Style [stylesheet]
a[[href]] { color: red }

:: Café {"position": "1,2"}
You smell [[coffee|Cup]] here.
[[Toss a coin->Toss]]
[[Street<-Go out]]

:: Toss [chance]
It spins.
[[Cup]]
[[Street]]
[[Street]]

:: Cup [reward:3]
Ahh.

:: Street [dark reward:-1.5]
Rain.
"""


def story(text, newline="\n", **options):
    Path("story.twee").write_text(text, encoding="utf-8", newline=newline)
    return StoryEnv("story.twee", **options)


def test_choice_links_leave_the_text_and_hypertext_stays():
    env = story(CLEAN)
    assert env.reset(seed=0)[0] == {"text": "You smell coffee here.", "choices": ("coffee", "Toss a coin", "Go out")}
    assert env.step(2)[:4] == ({"text": "Rain.", "choices": ()}, -1.5, True, False)


def test_chance_follows_its_links_by_their_number():
    env, rewards = story(CLEAN), []
    for seed in range(900):
        env.reset(seed=seed)
        observation, reward, *_ = env.step(1)
        rewards.append(reward)
    assert observation["text"] in ("It spins. Ahh.", "It spins. Rain.")
    assert rewards.count(3) == pytest.approx(300, abs=45)
    assert exact_returns(env.nodes, env.start, 10) == {"optimum": 3, "random": 0.5}


def test_rewards_by_name_make_an_untagged_story_playable():
    env = story(CLEAN.replace("reward:", "mood:"), rewards={unicodedata.normalize("NFD", " Café"): 7, "Cup": 2})
    assert [node.reward for node in env.nodes] == [7, 0, 2, 0]
    env.reset()
    assert env.step(0)[1] == 2


def test_an_index_past_the_choices_wastes_a_step():
    env = story(":: Start\n[[Hall]]\n:: Hall [reward:1]\n[[Start]]\n[[Hall]]", max_steps=2)
    first, _ = env.reset()
    assert env.step(1)[:4] == (first, 0, False, False)
    assert env.step(0)[1:4] == (1, False, True)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(":: Café", unicodedata.normalize("NFD", ":: Café")),
        lambda text: text.replace("\n", " \t\n\n").replace("[[", "[[ ").replace("->", " -> ").replace(":: ", "::\xa0 "),
        lambda text: text.replace(":: ", "::").replace('{"position": "1,2"}', "<10,20>"),
        lambda text: text.replace("You smell", "<p class='a'>You <i>smell</i>").replace("->", "-&gt;"),
        lambda text: text.replace("here.\n", "here.<br>").replace("Rain.", "Rain.<!-- [[Nowhere]] -->/* <<set>> */"),
        lambda text: text.replace("[[Toss a coin->Toss]]", '1. <a data-passage="Toss">Toss a coin</a>'),
        lambda text: text.replace("[[Street<-Go out]]", '* (font: "A (b)")+(Text-Colour: red)[[[Go out|Street]]]'),
        lambda text: text.replace("Ahh.", "<<nobr>>''Ahh.''<</nobr>>[img[cup.png]]"),
        lambda text: text.replace("Ahh.", "(font: 'A')[(color: red)[Ahh.]]"),
        lambda text: "Notes before the first passage.\n" + text.rstrip(),
    ],
)
def test_a_story_as_people_save_it_is_the_same_game(resave):
    assert story(resave(CLEAN), newline="").nodes == story(CLEAN).nodes


def test_prose_that_only_looks_like_markup_stays():
    text = "She sighs (aside: again). 3 < 4, <<Bonjour, see [[the site|https://example.org]]."
    assert read_passage(text) == ("She sighs (aside: again). 3 < 4, <<Bonjour, see the site.", [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Street<-", "Stret<-", "line 13, passage 'Café': the link to 'Stret' leads nowhere. Did you mean Street?"),
        ("Go out]]", "Go out]", "line 13, passage 'Café': a link is not closed"),
        (":: Street", ":: Cup", "line 24, passage 'Cup': this name is already taken, on line 21"),
        ('"Café"}', '"Bar"}', "line 4, passage 'StoryData': there is no start passage 'Bar'"),
        ('"Café"}', '"Café"', "line 4, passage 'StoryData': it must be a JSON object"),
        ("reward:", "mood:", "line 10, passage 'Café': no reward can be reached"),
        ("reward:3", "reward:lots", "line 21, passage 'Cup': the tag reward:lots needs a number"),
        ("reward:3", "reward:nan", "needs a number"),
        ("Ahh.", "<!--\n-->\n(if: visits > 1)[Ahh.]", "line 24, passage 'Cup': (if:) steers the story"),
        ("Ahh.", "(my-macro: $x)", "line 22, passage 'Cup': (my-macro:) steers"),
        ("Ahh.", "<<set $x to 3 > 2>>", "line 22, passage 'Cup': <<set>> steers"),
        ("Ahh.", "[[Again|Café][$x to 1]]", "line 22, passage 'Cup'"),
        ("Ahh.", "<script>go()</script>", "<script steers"),
        ("spins.", "spins. [[Toss]]", "line 15, passage 'Toss': chance leads back here"),
        ('"Café"}', '"Toss"}', "can end here before the first choice"),
        (":: Cup [reward:3]", ":: Cup [reward:3", "line 21"),
    ],
)
def test_a_fault_is_named_with_its_file_line_and_passage(old, new, message):
    with pytest.raises(InputError, match=r"^story\.twee, line") as fault:
        story(CLEAN.replace(old, new))
    assert message in str(fault.value)


def test_unreadable_and_oversized_files_are_refused(monkeypatch):
    with pytest.raises(InputError, match="cannot be read"):
        StoryEnv("missing.twee")
    with pytest.raises(InputError, match="has no passage"):
        story("<html>")
    with pytest.raises(InputError, match="Did you mean Cup"):
        story(CLEAN, rewards={"Cupp": 1})
    monkeypatch.setattr("lightning_rl.files.MAX_BYTES", 100)
    with pytest.raises(InputError, match="the limit is 100"):
        story(CLEAN)


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_survives_being_written_and_read(seed):
    rng = random.Random(seed)
    names = ["Start"] + [
        f"{rng.choice(['a b', 'é', '森', 'x{y}', 'дом', 'p[q'])} {number}" for number in range(rng.randint(1, 30))
    ]
    graph = [rng.sample(range(len(names)), rng.randint(place == 0, 2)) for place in range(len(names))]
    escapes = {ord(character): "\\" + character for character in "[{}"}
    forms = ["[[{label}|{name}]]", "[[{label}->{name}]]", "[[{name}<-{label}]]"]
    passages = [
        f"::{rng.choice(['', ' '])}{name.translate(escapes)} [reward:{place + 1}]\ntext {place}\n"
        + rng.choice(["\n", " | "]).join(rng.choice(forms).format(label=f"to {to}", name=names[to]) for to in targets)
        for place, (name, targets) in enumerate(zip(names, graph, strict=True))
    ]
    env = story("\n".join(passages), newline=rng.choice(["\n", "\r\n"]))
    assert [(node.text, list(node.targets), node.reward) for node in env.nodes] == [
        (f"text {place}", targets, place + 1) for place, targets in enumerate(graph)
    ]


def test_a_mangled_story_loads_or_gets_a_message():
    rng, loaded = random.Random(0), 0
    for _ in range(400):
        text = list(CLEAN)
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(text))
            text[place : place + rng.randint(0, 3)] = [
                rng.choice(["[", "]]", "\n::", "\\", "(a:", "<<", "{", "|", "", "/*"])
            ]
        with suppress(InputError):
            loaded += bool(story("".join(text)).reset()[0]["choices"])
    assert 20 < loaded < 380


def test_a_story_of_10000_passages_loads_and_has_its_optimum():
    text = "".join(f":: {place} [reward:1]\nRoom.\n[[on->{place + 1}]]\n[[End]]\n" for place in range(10_000))
    env = story(":: Start\n[[0]]\n" + text + ":: 10000\n:: End\n", max_steps=50)
    assert exact_returns(env.nodes, env.start, env.max_steps) == pytest.approx({"optimum": 50, "random": 2})


@pytest.mark.filterwarnings("error")
def test_the_shipped_story():
    env, reworded = (gymnasium.make("lightning_rl/Story-v0", paraphrase=flag).unwrapped for flag in (False, True))
    check_env(env)
    assert len(env.nodes) == SHIPPED_STORY.read_text().count("\n:: ") - 1 >= 60
    assert sum(not node.targets for node in env.nodes) > 5
    labels, others = ({x for node in game.nodes if not node.by_chance for x in node.labels} for game in (env, reworded))
    assert labels.isdisjoint(others)

    returns, rng = np.zeros(4000), np.random.default_rng(0)
    for episode in range(len(returns)):
        observation, _ = env.reset(seed=episode)
        while observation["choices"]:
            observation, reward, *_ = env.step(rng.integers(len(observation["choices"])))
            returns[episode] += reward
    assert returns.mean() == pytest.approx(env.report_means({"return": 0})["baseline/random/return"], abs=0.5)


def test_tags_are_read_in_any_case_and_other_words_are_left_alone():
    text = CLEAN.replace("[chance]", "[CHANCE change chance-meeting]").replace("[reward:3]", "[Reward=3 regard cancel]")
    assert story(text).nodes == story(CLEAN).nodes


@pytest.mark.parametrize(
    "tags",
    [
        *(
            "reward 3",
            "reward : 3",
            "reward: 3",
            "reward-3",
            "reward3",
            "rewards:3",
            "rewrad:3",
            "reward",
            "a,reward:3",
        ),
        *("chanse", "chances", "chance:0.5", "chance,", "#chance", "reward:1e308 reward:1e308"),
    ],
)
def test_a_tag_that_nearly_says_reward_or_chance_is_refused(tags):
    with pytest.raises(InputError, match="line 21, passage 'Cup': the tag"):
        story(CLEAN.replace("reward:3", tags))


def test_rewards_by_name_replace_a_tag_that_cannot_be_read():
    assert story(CLEAN.replace("reward:3", "reward"), rewards={"Cup": 3}).nodes == story(CLEAN).nodes


@pytest.mark.parametrize("lines", ["", "\n \n", "Go out => Go out", "Street => Road"])
def test_paraphrases_must_reword_a_choice(lines):
    Path("story.paraphrases.txt").write_text(lines)
    with pytest.raises(InputError, match=r"story\.paraphrases\.txt rewords none"):
        story(CLEAN, paraphrase=True)


@pytest.mark.parametrize(("word", "meaning"), [("false", False), ("False", False), ("TRUE", True), (1, True)])
def test_flags_given_as_text(word, meaning):
    Path("story.paraphrases.txt").write_text("Go out => Leave")
    env = story(CLEAN, paraphrase=word, shuffle=word)
    assert ("Leave" in env.reset()[0]["choices"], env.shuffle) == (meaning, meaning)


@pytest.mark.parametrize("option", ["paraphrase", "shuffle"])
def test_other_text_is_no_flag(option):
    with pytest.raises(InputError, match=f"{option} must be true or false, not 'maybe'"):
        story(CLEAN, **{option: "maybe"})


def test_a_missing_file_is_named_with_its_option():
    with pytest.raises(InputError, match=r"^env_kwargs\.path: missing\.twee cannot be read"):
        StoryEnv("missing.twee", paraphrase=True)
    with pytest.raises(InputError, match=r"^env_kwargs\.paraphrase: story\.paraphrases\.txt cannot be read"):
        story(CLEAN, paraphrase=True)


def test_a_long_chain_of_chance_is_one_step():
    chain = "".join(f":: {place} [chance reward:1]\n[[{place + 1}]]\n" for place in range(5_000))
    env = story(":: Start\n[[0]]\n[[End]]\n" + chain + ":: 5000\n[[Start]]\n:: End\n", max_steps=3)
    assert exact_returns(env.nodes, env.start, 3) == {"optimum": 10_000, "random": 3_750}
    env.reset()
    assert env.step(0)[1] == 5_000


def test_deeply_nested_story_data_gets_a_message():
    with pytest.raises(InputError, match="it must be a JSON object"):
        story(":: StoryData\n" + "[" * 500_000)
