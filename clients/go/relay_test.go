package hushtally_test

import (
	"bytes"
	"crypto/ecdh"
	"encoding/base64"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"hushtally.example/hushtally"
)

func relayedManifest(url string) []byte {
	const lasting = `{"values": ["no", "yes"], "cells": 2, "sigma": 100, "lasting": true,
		"description": "", "one_in": 1, "possible_values": 2, "fixed": []}`
	var whole map[string]any
	must(json.Unmarshal(manifestOf(map[string]string{"taken": lasting, "covered": lasting, "odd": lasting}), &whole))
	key, err := ecdh.P256().GenerateKey(nil)
	must(err)
	whole["format_version"], whole["device_epsilon"], whole["relay"] = 2, nil, map[string]any{
		"url": url, "public_key": base64.StdEncoding.EncodeToString(key.PublicKey().Bytes()),
		"budget": map[string]any{"epsilon": 8, "delta": 1e-6, "per": day},
	}
	text, err := json.Marshal(whole)
	must(err)
	return text
}

func TestRefusedPartsAreLoggedWithoutTheRelaysOwnText(t *testing.T) {
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"taken": ["taken", "taken", "stranger"],
			"refused": {"covered": "too_little_cover", "odd": "visit example.org", "stranger": "no_crowd"}}`)
	}))
	defer relay.Close()
	var log bytes.Buffer
	options := &hushtally.Options{MaxWait: time.Hour, Logger: slog.New(slog.NewTextHandler(&log, nil))}
	telemetry, err := hushtally.New(relayedManifest(relay.URL+"/tool"), "", t.TempDir(), options)
	must(err)
	telemetry.Enable()
	if delivered := telemetry.Flush(t.Context()); delivered != 1 {
		t.Errorf("delivered %d", delivered)
	}
	for text, isWanted := range map[string]bool{
		"refused covered: too_little_cover": true, "refused odd": true, "example.org": false, "stranger": false, "taken": false,
	} {
		if strings.Contains(log.String(), text) != isWanted {
			t.Errorf("the log is wrong about %q:\n%s", text, &log)
		}
	}
}
