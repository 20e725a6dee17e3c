package config

import (
	"errors"
	"fmt"
	"net/url"
)

// Remote is an OpenAI-compatible server that answers in place of the local engine, or beside it.
type Remote struct {
	URL         string `toml:"url"`
	Model       string `toml:"model"`
	APIKey      Secret `toml:"api_key"`
	Concurrency int    `toml:"concurrency" default:"1" min:"1"`
}

func (r *Remote) finish(string) error {
	if r.URL == "" {
		return nil
	}
	_, err := parseWebURL("remote.url", r.URL, "http://127.0.0.1:8000/v1")
	return err
}

func (r *Remote) checkServe() error {
	if r.URL == "" {
		return errors.New(`remote.url is missing: write the server's, like url = "http://127.0.0.1:8000/v1"`)
	}
	if r.Model == "" {
		return errors.New(`remote.model is missing: write the name that the server knows it by, like model = "moonshotai/Kimi-K3"`)
	}
	return nil
}

func parseWebURL(name, text, example string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("%s is not a web address: write it like %q", name, example)
	}
	return parsed, nil
}
