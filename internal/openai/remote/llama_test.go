package remote

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/testenv"
)

// startLlamaServer runs llama.cpp's own server on loopback, and returns a model that asks it under a name of its own.
func startLlamaServer(t *testing.T, flags ...string) *Model {
	t.Helper()
	program, file := testenv.Program(t, "llama-server"), filepath.Join(t.TempDir(), "scripted.gguf")
	if err := os.WriteFile(file, scriptedModel("<think>", "Hm", "</think>", "Paris", "▁it", "▁is."), 0o600); err != nil {
		t.Fatal(err)
	}
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := probe.Addr().String()
	probe.Close()
	host, port, _ := net.SplitHostPort(address)
	server := exec.CommandContext(t.Context(), program, append(flags, "--model", file, "--host", host, "--port", port,
		"--api-key", "sk-secret", "--ctx-size", "512", "--parallel", "1", "--threads", "1", "--offline")...)
	var log strings.Builder
	server.Stdout, server.Stderr = &log, &log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() { _ = server.Wait(); close(exited) }()
	t.Cleanup(func() {
		if <-exited; t.Failed() {
			t.Log(log.String())
		}
	})

	model, err := New(Options{
		URL: "http://" + address + "/v1", Model: "any name",
		APIKey: func(context.Context) (string, error) { return "sk-secret", nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	for deadline := time.After(2 * time.Minute); ; {
		others, err := model.Check(t.Context())
		if err == nil && len(others) == 1 {
			return model
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		t.Fatalf("llama-server did not start: %v, %v", others, err)
	}
}

func wantScript(t *testing.T, model *Model, req llm.Request) llm.Output {
	t.Helper()
	out, _, err := ask(t, model, req)
	if err != nil || out.Reasoning != "Hm" || out.Content != "Paris it is." || out.Model != "scripted.gguf" || out.Tokens != 7 || out.Finish != llm.FinishStop {
		t.Fatalf("%+v, %v", out, err)
	}
	return out
}

func TestLlamaServerWithInlineThoughts(t *testing.T) {
	wantScript(t, startLlamaServer(t, "--reasoning-format", "none"), question())
}

func TestLlamaServer(t *testing.T) {
	model := startLlamaServer(t)
	with := func(messages ...llm.Message) llm.Request {
		return llm.Request{Messages: messages, MaxTokens: 32000, Effort: llm.EffortMax, Temperature: 1, Seed: 1<<64 - 1}
	}
	system, user := llm.TextMessage(llm.System, "Be brief."), llm.TextMessage(llm.User, "Where?")

	t.Run("earlier reasoning reaches the prompt", func(t *testing.T) {
		earlier := llm.TextMessage(llm.Assistant, "Rome.")
		without := wantScript(t, model, with(system, system, user, user, earlier, user))
		earlier.Reasoning = strings.Repeat("x", 50)
		if got := wantScript(t, model, with(system, system, user, user, earlier, user)); got.PromptTokens < without.PromptTokens+50 {
			t.Errorf("the prompt grew from %d to %d tokens", without.PromptTokens, got.PromptTokens)
		}
	})
	t.Run("a length stop", func(t *testing.T) {
		req := with(user)
		req.MaxTokens = 4
		if out, _, err := ask(t, model, req); err != nil || out.Finish != llm.FinishLength || out.Content != "Paris" {
			t.Errorf("%+v, %v", out, err)
		}
	})
	t.Run("a context overflow", func(t *testing.T) {
		if _, _, err := ask(t, model, with(llm.TextMessage(llm.User, strings.Repeat("x", 600)))); !errors.Is(err, llm.ErrContextOverflow) {
			t.Error(err)
		}
	})
	t.Run("an image that it cannot see", func(t *testing.T) {
		image := llm.Message{Role: llm.User, Parts: []llm.Part{{Image: []byte("GIF89a")}}}
		if _, _, err := ask(t, model, with(image)); !errors.Is(err, llm.ErrInvalidRequest) || !strings.Contains(err.Error(), "takes no images") {
			t.Error(err)
		}
	})
	t.Run("a wrong key", func(t *testing.T) {
		model.key = "wrong"
		if _, _, err := ask(t, model, with(user)); err == nil || errors.Is(err, llm.ErrInvalidRequest) || !strings.Contains(err.Error(), "api_key") {
			t.Error(err)
		}
	})
}
