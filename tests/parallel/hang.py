"""A job whose rank 1 hangs in step 5: `python -m tests.parallel.hang DATA RUN_DIR [CLUSTER]`.

Rank 0 leaves its process id in `<RUN_DIR>.pid`. The watchdog's minutes are cut to seconds.
"""

import os
import signal
import sys
from pathlib import Path

from tf_gen.api import ranks as cli_ranks
from tf_gen.cli.command import ranks, run_command


def main(data, folder, kind="auto"):
    with ranks("hang", kind) as cluster:
        from tests import toy

        class Training(toy.Training):
            def step(self, session, step):
                if step == 4 and cluster.is_chief:
                    Path(f"{folder}.pid").write_text(str(os.getpid()))
                    cli_ranks.REPORT_SECONDS = cli_ranks.GRACE_SECONDS = 1
                elif step == 4:
                    os.kill(os.getpid(), signal.SIGSTOP)
                return super().step(session, step)

        settings = toy.Config.explicit({"data": data, "run_dir": folder, "checkpoint_steps": 4}, ranks=2)
        toy.train(toy.Config, Training, settings, cluster)


if __name__ == "__main__":
    sys.exit(run_command("hang", lambda: main(*sys.argv[1:])))
