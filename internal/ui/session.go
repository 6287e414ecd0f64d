package ui

import (
	"errors"
	"net/http"

	"tokenmeter/internal/ui/playground"
)

type session struct {
	Version   string            `json:"version"`
	HasLedger bool              `json:"has_ledger"`
	Endpoints []playground.View `json:"endpoints"`
}

func (s *Server) session(*http.Request) (session, error) {
	if !s.runner.job().active() {
		s.options.Endpoints.Recheck()
	}
	result := session{s.options.Version, len(s.options.Ledgers) > 0, []playground.View{}}
	for _, e := range s.options.Endpoints.All() {
		result.Endpoints = append(result.Endpoints, e.View())
	}
	return result, nil
}

func (s *Server) endpoint(id string) (*playground.Endpoint, error) {
	if e := s.options.Endpoints.Get(id); e != nil {
		return e, nil
	}
	return nil, failure(http.StatusNotFound, "that endpoint is no longer listed: choose another, or add it again")
}

func (s *Server) addEndpoint(r *http.Request) (playground.View, error) {
	form, err := readJSON[struct {
		URL    string `json:"url"`
		APIKey string `json:"api_key"`
	}](r)
	if err != nil {
		return playground.View{}, err
	}
	const longest = 8 << 10
	if len(form.URL) > longest || len(form.APIKey) > longest {
		return playground.View{}, errors.New("the address or the key is over 8 KiB long: check what was pasted")
	}
	target, err := s.options.Resolve(form.URL, form.APIKey)
	if err != nil {
		return playground.View{}, err
	}
	target.Added = true
	e, err := s.options.Endpoints.Add(r.Context(), target)
	if err != nil {
		return playground.View{}, err
	}
	return e.View(), nil
}

func (s *Server) refreshEndpoint(r *http.Request) (playground.View, error) {
	e, err := s.endpoint(r.PathValue("id"))
	if err != nil {
		return playground.View{}, err
	}
	_ = e.Detect(r.Context()) // the view says what went wrong
	return e.View(), nil
}

func (s *Server) removeEndpoint(r *http.Request) (struct{}, error) {
	e, err := s.endpoint(r.PathValue("id"))
	if err != nil {
		return struct{}{}, err
	}
	if !e.Target().Added {
		return struct{}{}, errors.New("that endpoint comes from the command line: start tokenmeter ui without it")
	}
	s.options.Endpoints.Remove(e.ID)
	return struct{}{}, nil
}
