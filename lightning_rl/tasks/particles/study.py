from lightning_rl.data.study import Study
class LanguageStudy(Study):
    def summarize(self, means):
        return {"vocabulary": float(sum(s>=0.01 for s in means["symbol_use"]))} if "symbol_use" in means else {}
