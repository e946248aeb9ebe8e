"""DeepSeek Harness, which has no engine, on its smallest profile. Usage: python DRIVER URL PROMPT"""

import sys
import tempfile
from pathlib import Path

from deepseek_harness import DeepSeekHarness

with (
    tempfile.TemporaryDirectory() as home,
    DeepSeekHarness(
        profile="sdk-minimal",
        dsh_home=f"{home}/dsh",
        cwd=str(Path.cwd()),
        base_url=sys.argv[1],
        api_key="none",
        env={"DSH_TELEMETRY_DISABLED": "1", "HOME": home, "TMPDIR": home},
        request_timeout_seconds=300,
    ) as harness,
):
    result = harness.run(sys.argv[2])
if any("'isError': True" in str(event) for event in result.events):
    sys.exit("a command failed")
print(result.final_response)
