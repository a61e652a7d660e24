from lightning_rl.data.study import Study
class BabaStudy(Study): pass
