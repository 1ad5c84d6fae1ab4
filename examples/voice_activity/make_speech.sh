#!/bin/sh
# Makes speech.wav: silence, a sentence, silence, a sentence, silence. Needs espeak-ng and sox.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
espeak-ng -v en-us -s 150 -w "$work/first.wav" "Functions live in one registry."
espeak-ng -v en-us -s 150 -w "$work/second.wav" "And models run with no Python."
sox -D "$work/first.wav" "$work/second.wav" -r 16000 speech.wav \
  gain -3 pad 0.7@0 "1.0@$(soxi -D "$work/first.wav")" 0.5
