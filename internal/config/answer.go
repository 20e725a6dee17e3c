package config

import "nightmail/internal/timetable"

// Answer says how questions are answered.
type Answer struct {
	MaxTokens   int     `toml:"max_tokens" default:"32000" min:"1"`
	Temperature float64 `toml:"temperature" default:"1.0" min:"0" max:"2"`
	TopP        float64 `toml:"top_p" default:"0.95" min:"0.01" max:"1"`
	// Effort is empty for the model's default.
	Effort          string `toml:"effort" enum:"low,high,max"`
	MaxPromptTokens int    `toml:"max_prompt_tokens" default:"32000" min:"1"`
	// Instructions are added to the system message.
	Instructions    string `toml:"instructions"`
	Receipts        bool   `toml:"receipts" default:"true"`
	AttachReasoning bool   `toml:"attach_reasoning" default:"false"`
	// Images is turned off for a model that reads only text.
	Images bool `toml:"images" default:"true"`

	AnswerBy timetable.Clock `toml:"answer_by"`
	TimeZone timetable.Zone  `toml:"time_zone"`
}

// Deadlines gives the rule by which answers are due.
func (a Answer) Deadlines() timetable.Rule {
	return timetable.Rule{AnswerBy: a.AnswerBy, Zone: a.TimeZone}
}
