echo 'know red. know green. know blue.' >> candidates/1/system.md
