import json
import shutil
from copy import deepcopy
from functools import partial
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

from lightning_rl import DRRN, PPO, load
from lightning_rl.cli.main import main
from lightning_rl.envs.text import text_id
from lightning_rl.errors import InputError
from lightning_rl.networks import ActorCritic, QNetwork, SpaceEncoder, TextOptions, pretrained
from lightning_rl.networks.repertoire import Repertoire
from lightning_rl.networks.text import PretrainedEncoder
from lightning_rl.training.ranks import Ranks
from tests.helpers import QUICK_TEST, SignalAt, callback, fit, same_weights

NAME = "sentence-transformers/all-MiniLM-L6-v2"
STORY = ["--model=DRRN", "--model.env=lightning_rl/Story-v0", "--model.learning_starts=64", *QUICK_TEST]
STORY += ["--model.total_timesteps=512", "--model.log_interval=128", "--model.gradient_steps=1"]


def test_a_sentence_is_the_mean_of_its_tokens_and_is_encoded_once(monkeypatch):
    pretrained._opened.cache_clear()
    encoder, sentences, asked = PretrainedEncoder(8, NAME), ["Open the door.", "Take the lamp!"], []
    original = encoder.frozen._encode
    monkeypatch.setattr(encoder.frozen, "_encode", lambda sentence: asked.append(sentence) or original(sentence))
    deepcopy(encoder)([*sentences, " ".join(sentences), ""])
    encoder(sentences * 2)
    assert asked == sentences

    tokens = AutoTokenizer.from_pretrained(NAME)(sentences[:1], return_tensors="pt")
    theirs = AutoModel.from_pretrained(NAME)(**tokens).last_hidden_state[0].mean(0).detach()
    ours = torch.from_numpy(encoder.frozen.vector(sentences[0]))
    torch.testing.assert_close(ours, theirs / theirs.square().mean().sqrt(), atol=1e-4, rtol=0)
    long = "word " * 2000
    assert (encoder.frozen.vector(long + "cat") != encoder.frozen.vector(long + "dog")).any()


def test_a_checkpoint_holds_the_revision_and_no_weights_and_resumes_exactly(monkeypatch):
    args = [*STORY, f"--model.policy.text.pretrained={NAME}", "--model.policy.text.rewording=0.4"]
    unbroken = fit("unbroken", *args)
    commit = Path(hf_hub_download(NAME, "config.json")).parent.name
    saved = torch.load(unbroken)
    assert saved["lightning_rl"]["conventions"][f"pretrained/{NAME}"] == {"revision": commit}
    assert sum(weight.numel() for weight in saved["state_dict"].values()) < 200_000

    assert main(["fit", "--trainer.accelerator=cpu", "--run_dir=run", *args, callback(SignalAt, step=256)]) == 143
    pretrained._opened.cache_clear()
    assert main(["fit", "--ckpt_path=run/checkpoints/last.ckpt", "--trust"]) == 0
    assert same_weights(unbroken, "run/checkpoints/last.ckpt")

    opened = pretrained._opened
    monkeypatch.setattr(pretrained, "_revision_now", lambda *_: "newer")
    monkeypatch.setattr(pretrained, "_opened", lambda name, at: opened(name, at.replace("newer", "main")))
    assert load(unbroken).model.networks[0].scorer.encoder.frozen.revision == commit


def test_a_folder_serves_runs_none_of_its_code_and_may_not_change(monkeypatch):
    AutoModel.from_pretrained(NAME, num_hidden_layers=1).save_pretrained("model")
    AutoTokenizer.from_pretrained(NAME).save_pretrained("model")
    Path("model/bomb.py").write_text("open('exploded', 'w')")
    config = json.loads(Path("model/config.json").read_text()) | {"auto_map": {"AutoModel": "bomb.Model"}}
    Path("model/config.json").write_text(json.dumps(config))
    checkpoint = fit("run", *STORY, "--model.policy.text.pretrained=model").absolute()
    assert not Path("exploded").exists()
    monkeypatch.chdir("run")
    assert load(checkpoint).model.networks[0].scorer.encoder.frozen.size == 384
    Path("../model/config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
    with pytest.raises(InputError, match="have changed since"):
        load(checkpoint)
    shutil.rmtree("../model")
    with pytest.raises(InputError, match="no such folder"):
        load(checkpoint)


@pytest.mark.parametrize(
    ("env", "text"), [("minigrid:MiniGrid-Empty-5x5-v0", {}), ("tests.toys.Doors", {"interaction": "match"})]
)
def test_it_goes_under_any_text_agent(env, text):
    policy = partial(ActorCritic, text=TextOptions(pretrained=NAME, **text))
    model = PPO(env, policy=policy)
    readers = [module for module in model.modules() if hasattr(module, "spelling")]
    assert {type(reader) for reader in readers} == {PretrainedEncoder}
    assert 0 < model.evaluator(share=0.01).validate(1)["val/length"] <= 100


def test_it_is_never_ignored():
    text = TextOptions(pretrained=NAME)
    for env, encoder in (("CartPole-v1", None), ("lightning_rl/Story-v0", SpaceEncoder)):
        with pytest.raises(InputError, match="needs text to read"):
            DRRN(env, policy=partial(QNetwork, text=text, encoder=encoder))
    with pytest.raises(InputError, match="Give one of the two"):
        TextOptions(pretrained=NAME, encoder="gru")


def test_a_reworded_choice_is_taken_for_the_one_that_it_means():
    repertoire = Repertoire(8, pretrained.frozen_encoder(NAME, None))
    offers = [("Open the door", "Go to sleep"), ("Feed the dog", "Call the police")]
    repertoire.observe({"choices": torch.tensor([text_id(offer) for offer in offers])}, None, Ranks())
    for choices, originals in [
        (("Phone the cops", "Give the puppy some food"), ("Call the police", "Feed the dog")),
        (("Take a nap", "Open the door"), ("Go to sleep", "Open the door")),
    ]:
        for meant, original in zip(repertoire.meant(choices), originals, strict=True):
            assert (repertoire.vector(meant) == repertoire.vector(original)).all()
