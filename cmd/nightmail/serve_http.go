package main

import (
	"context"

	"nightmail/internal/llm"
	"nightmail/internal/openai/endpoint"
	"nightmail/internal/statuspage"
	"nightmail/internal/web"
	"nightmail/jobs"
)

// openStatusPage comes before the worker, whose tokens it counts.
func (s *service) openStatusPage(context.Context) error {
	if s.cfg.HTTP != nil {
		local, _ := s.work.Local.(statuspage.Engine)
		s.page = statuspage.New(s.store, local)
		s.work.Local, s.work.Remote = s.page.Count(s.work.Local), s.page.Count(s.work.Remote)
		s.tasks = append(s.tasks, s.page.Record)
	}
	return nil
}

// openHTTP comes after the worker.
func (s *service) openHTTP(ctx context.Context) error {
	if s.cfg.HTTP == nil {
		return nil
	}
	token, err := s.cfg.HTTP.Token.Get(ctx)
	if err != nil {
		return err
	}
	if s.web, err = web.Listen(s.cfg.HTTP.Listen, token, s.log); err != nil {
		return err
	}
	s.tasks, s.closers = append(s.tasks, s.web.Serve), append(s.closers, s.web.Close)
	answer := s.cfg.Answer
	endpoint.Register(s.web.Mux, endpoint.Options{
		Queue: s.worker, Models: s.endpointModels(),
		Defaults: llm.Request{MaxTokens: answer.MaxTokens, Temperature: answer.Temperature, TopP: answer.TopP, Effort: llm.Effort(answer.Effort)},
	})
	s.page.Register(s.web.Mux)
	s.log.Info("serving the OpenAI API", "url", s.web.URL()+"/v1", "status_page", s.web.URL())
	return nil
}

// endpointModels puts the local model first, so that a request goes to the remote one only by its name.
func (s *service) endpointModels() (models []endpoint.Model) {
	if s.work.Local != nil {
		models = append(models, endpoint.Model{Name: s.work.Local.Info().Name, Backend: jobs.Local})
	}
	if s.work.Remote != nil {
		name := s.work.Remote.Info().Name
		if s.work.Local != nil {
			name = "remote/" + name
		}
		models = append(models, endpoint.Model{Name: name, Backend: jobs.Remote})
	}
	return models
}
