from cabinsense.cli import main

main(prog_name="python -m cabinsense")
