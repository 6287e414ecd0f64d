package ui

import (
	"crypto/subtle"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// contentPolicy lets a page load only its own files, so that no text can become a script or
// fetch an image.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// A guard keeps out other machines and other sites. Either could spend the user's keys.
type guard struct {
	token   string
	cookie  string // its name
	origins *http.CrossOriginProtection
	next    http.Handler
}

func newGuard(token string, listening net.Addr, next http.Handler) *guard {
	// Cookies are shared among a host's ports.
	_, port, _ := net.SplitHostPort(listening.String())
	return &guard{token: token, cookie: "tokenmeter-" + port, origins: http.NewCrossOriginProtection(), next: next}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	if r.URL.Path == "/" && g.matches(r.URL.Query().Get("token")) {
		// The token moves into a cookie, and out of the address bar.
		http.SetCookie(w, &http.Cookie{Name: g.cookie, Value: url.QueryEscape(g.token), Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		http.Redirect(w, r, "/", http.StatusSeeOther)
		return
	}
	switch status, refusal := g.check(r); {
	case status == http.StatusOK:
		g.next.ServeHTTP(w, r)
	case strings.HasPrefix(r.URL.Path, "/api/"):
		writeError(w, failure(status, "%s", refusal))
	default:
		http.Error(w, refusal, status)
	}
}

func (g *guard) check(r *http.Request) (status int, refusal string) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case g.token != "" && !g.hasToken(r):
		return http.StatusUnauthorized, "This page needs its token: open the link that tokenmeter ui printed."
	case g.token == "" && !namesThisMachine(r.Host):
		// Another site's name can be made to point here.
		return http.StatusForbidden, "This page is served only as localhost. To reach it by another name, set TOKENMETER_UI_TOKEN."
	case g.origins.Check(r) != nil, strings.HasPrefix(r.URL.Path, "/api/") && isForeign(r):
		return http.StatusForbidden, "The request came from another site: open the link that tokenmeter ui printed."
	case r.Method == http.MethodPost && mediaType != "application/json":
		return http.StatusUnsupportedMediaType, "The request must be application/json."
	}
	return http.StatusOK, ""
}

func (g *guard) hasToken(r *http.Request) bool {
	if cookie, err := r.Cookie(g.cookie); err == nil {
		if token, err := url.QueryUnescape(cookie.Value); err == nil && g.matches(token) {
			return true
		}
	}
	bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return ok && g.matches(bearer)
}

func (g *guard) matches(token string) bool {
	return g.token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(g.token)) == 1
}

// isForeign covers the reading methods, which CrossOriginProtection lets through.
func isForeign(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	return err != nil || origin.String() != "" && origin.Host != r.Host
}

func namesThisMachine(hostAndPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostAndPort}).Hostname())
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
