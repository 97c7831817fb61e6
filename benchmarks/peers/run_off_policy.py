"""One off-policy run at its library's defaults: training returns against CPU time, and the closing score."""

import json
import sys
import tempfile
import time

job = json.loads(sys.argv[1])
curve = []

if job["peer"] == "policygrad":
    import policygrad

    def note(row: dict) -> None:
        if row["return"] is not None:
            curve.append([row["steps"], time.process_time(), row["return"]])

    with tempfile.TemporaryDirectory() as folder:
        settings = {name: job[name] for name in ("algo", "steps", "seed", "eval_episodes")}
        scores = policygrad.train(job["env"], preset="default", out=folder, callback=note, **settings).evaluation
    result = {"greedy": scores["greedy"], "success": scores["info"].get("is_success")}
else:
    import sbx

    def note_episodes(variables: dict, _: dict) -> bool:
        for episode in (info["episode"] for info in variables["infos"] if "episode" in info):
            curve.append([model.num_timesteps, time.process_time(), float(episode["r"])])
        return True

    model = sbx.SAC("MlpPolicy", job["env"], seed=job["seed"])
    model.learn(job["steps"], callback=note_episodes)
    result = {"version": sbx.__version__}
print(json.dumps(result | {"curve": curve, "cpu_seconds": time.process_time()}))
