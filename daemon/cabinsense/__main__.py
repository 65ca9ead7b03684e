from cabinsense.cli.commands import main

main(prog_name="python -m cabinsense")
