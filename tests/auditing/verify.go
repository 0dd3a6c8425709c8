// Checks an unpacked bundle and a receipt, in the current folder, with none of heldout's code.
// It follows ledger/README.md as far as signatures, roots and proofs go, and runs no rule.
package main

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type entry struct {
	Actor      string
	EndsCommit bool `json:"ends_commit"`
	Event      struct {
		Actor, Key, Replacement string
		Actors                  []struct{ Name, Key string }
	}
}

type receipt struct {
	Note, Signer, Key string
	Events            []struct {
		Position int64
		Body     string
		Proof    []tlog.Hash
	}
	Extends struct {
		Checkpoint string
		Proof      []tlog.Hash
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// open returns the text of a note that this actor's OpenSSH key signed.
func open(signed, actor, key string) string {
	wire := must(base64.StdEncoding.DecodeString(strings.Fields(key)[1]))
	verifier := must(note.NewVerifier(must(note.NewEd25519VerifierKey(actor, wire[len(wire)-32:]))))
	return must(note.Open([]byte(signed), note.VerifierList(verifier))).Text
}

func parse(checkpoint string) (origin string, size int64, root tlog.Hash) {
	lines := strings.Split(checkpoint, "\n")
	return lines[0], must(strconv.ParseInt(lines[1], 10, 64)), must(tlog.ParseHash(lines[2]))
}

func main() {
	bodies := bytes.Split(bytes.TrimSuffix(must(os.ReadFile("events.jsonl")), []byte("\n")), []byte("\n"))
	lines := strings.SplitAfter(string(must(os.ReadFile("signatures.txt"))), "\n")
	var hashes []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, hashes[index])
		}
		return found, nil
	})
	first := tlog.RecordHash(bodies[0])
	keys, next, notes := map[string]string{}, map[string]string{}, 0
	for index, body := range bodies {
		var e entry
		check(json.Unmarshal(body, &e))
		hashes = append(hashes, must(tlog.StoredHashes(int64(index), body, reader))...)
		for _, founder := range e.Event.Actors {
			keys[founder.Name] = founder.Key
		}
		if key := e.Event.Key + e.Event.Replacement; key != "" {
			next[e.Event.Actor] = key
		}
		if !e.EndsCommit {
			continue
		}
		origin, size, root := parse(open(strings.Join(lines[5*notes:5*notes+5], ""), e.Actor, keys[e.Actor]))
		if origin != hex.EncodeToString(first[:]) || size != int64(index+1) || root != must(tlog.TreeHash(size, reader)) {
			log.Fatalf("the note of event %d is not of this tree", index+1)
		}
		// A new key signs from the next commit on.
		for actor, key := range next {
			keys[actor] = key
		}
		notes++
	}

	var r receipt
	check(json.Unmarshal(must(os.ReadFile("receipt.json")), &r))
	_, size, root := parse(open(r.Note, r.Signer, r.Key))
	for _, event := range r.Events {
		check(tlog.CheckRecord(event.Proof, size, root, event.Position-1, tlog.RecordHash([]byte(event.Body))))
	}
	_, oldSize, oldRoot := parse(r.Extends.Checkpoint)
	check(tlog.CheckTree(r.Extends.Proof, size, root, oldSize, oldRoot))
	fmt.Printf("%d events, %d notes, %d proofs\n", len(bodies), notes, len(r.Events)+1)
}
