import re


def test_fused_conv_prints_the_result_in_its_comment(run):
    result = run("fused_conv")
    assert (result.returncode, result.stdout) == (0, "0 8 22 34\n"), result.stderr


def test_tasks_run_on_tbb_and_give_the_bits_of_one_thread(run):
    result = run("tbb_threads")
    assert result.returncode == 0, result.stdout + result.stderr
    report = re.match(r"(\d+) tasks ran on oneTBB, and gave the same bits", result.stdout)
    assert int(report[1]) > 1
