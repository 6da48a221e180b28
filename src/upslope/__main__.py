from upslope.cli.main import run

run()
