"""A small checkout in the formats of github.com/jvking/text-games, with stories of our own."""

from pathlib import Path

SIMULATOR = '''
import this_module_does_not_exist
open("executed", "w")

def AssignReward(ending, story = "savingjohn"):
    if story.lower() == "savingjohn":
        if "gold" in ending:
            return(99)
    if story.lower() == "machineofdeath":
        if not """THE END""" in ending:
            return(-0.1)
        if """a &quot;quoted&quot; phrase""" in ending:
            return(10)
        if """You are rich.""" in ending:
            return(20)
        if """You are""" in ending:
            return(-10)
    return(0)

class MachineOfDeathSimulator:
    def __init__(self, doShuffle, doParaphrase = False):
        self.methodDict = {}
        self.methodDict["Start"] = self.tiddler0
        self.methodDict["Dig"] = self.tiddler1
        self.methodDict["Leave"] = self.tiddler2

    def tiddler0(self):
        self.text += """&lt;b&gt;A field.&lt;/b&gt;\\nYou have """ + str(self.params['coins']) + " coins."
        self.current_links += ['Dig', 'Leave']
        self.actions += ['Dig a &quot;hole&quot;', 'Leave']
        return

    def tiddler1(self):
        self.params['coins'] = self.params['coins'] + int(np.floor(np.random.random() * 2 + 1))
        self.methodDict["Start"]()
        if self.params['coins'] > 3 and self.params['coins'] <> 99:
            self.text += " Enough."
        return

    def tiddler2(self):
        if self.params['coins'] - 1 >= 1:
            self.text += 'With a &quot;quoted&quot; phrase: You are rich. THE END'
            return
        self.text += "You are poor. THE END"
        self.current_links += ['Start']
        self.actions += ['Again']
'''

PASSAGES = {
    "Shore": ("Café\\\\nby the sea.", {"Think of Sam": "Sam10", "Think of nobody": "Ending1"}),
    "Sam10": ("Sam waves.", {"Swim": "Ending1"}),
    "Ending1": ("The water.", {f"Choice {index}": f"TheEnd{end}" for index, end in enumerate((5, 1, 2, 3, 4))}),
    **{f"TheEnd{end}": (f"Ending {end}.", {}) for end in range(1, 6)},
}


def _python_2_pickle():
    def strings(values):
        return "(l" + "".join(f"S'{value}'\na" for value in values)

    nodes = "".join(
        f"S'{name}'\n(i__main__\nStoryNode\n(dS'text'\nS'{text}'\nsS'actions'\n{strings(links)}"
        f"sS'links'\n{strings(links.values())}sbs"
        for name, (text, links) in PASSAGES.items()
    )
    return f"((d{nodes}S'Shore'\nt.".replace("é", "\\xc3\\xa9")


def write_checkout(folder="checkout", newline="\n"):
    files = {
        "MySimulator.py": SIMULATOR,
        "savingjohn.pickle": _python_2_pickle(),
        "machineofdeath_originalActions.txt": "Dig a &quot;hole&quot;\nUnused\n",
        "machineofdeath_paraphrasedActions.txt": "Burrow\nSpare\n",
    }
    Path(folder, "simulators").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, "simulators", name).write_text(text, encoding="utf-8", newline=newline)
    return folder
