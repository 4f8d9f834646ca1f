echo 'know red' >> candidates/1/system.md
