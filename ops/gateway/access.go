package gateway

import (
	"cmp"
	"context"
	"crypto/hmac"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/schema"
)

const (
	// ticketMark begins a ticket, and can begin no token.
	ticketMark                       = "ticket:"
	defaultTicketLife, maxTicketLife = 15 * time.Minute, 12 * time.Hour
)

// claims are what a ticket says. Its token signs them, so every gateway that has the
// token honours the ticket, and none once the token is withdrawn.
type claims struct {
	Token string `json:"token"`
	schema.Access
	// Expires is when it ends, and Until the latest that a ticket made from it may,
	// in Unix seconds.
	Expires int64 `json:"expires"`
	Until   int64 `json:"until"`
}

func (t token) issue(access schema.Access, expires, until time.Time) schema.Ticket {
	data, _ := json.Marshal(claims{t.id(), access, expires.Unix(), until.Unix()}) // it holds only text and numbers
	body := ticketMark + base64.RawURLEncoding.EncodeToString(data)
	return schema.Ticket{Ticket: body + "." + t.sign(body), Access: access, ExpiresAt: expires.UTC().Truncate(time.Second)}
}

// Link logs a browser in to the console at an address, with all that the token
// allows. It works for 15 minutes, and the login lasts 12 hours.
func Link(address, secret string) string {
	now := time.Now()
	ticket := token{secret: secret}.issue(schema.Access{}, now.Add(defaultTicketLife), now.Add(maxTicketLife))
	return strings.TrimSuffix(address, "/") + "/#ticket=" + ticket.Ticket
}

// caller is whoever has shown a token or a ticket.
type caller struct {
	schema.Access
	token token
	until time.Time
}

var errUnauthorized = schema.Errorf(schema.CodeUnauthorized, "the token or ticket is not valid")

func (g *Gateway) identify(r *http.Request) (caller, error) {
	scheme, shown, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if shown = strings.TrimSpace(shown); !strings.EqualFold(scheme, "Bearer") {
		if shown = r.URL.Query().Get("ticket"); !strings.HasPrefix(shown, ticketMark) {
			return caller{}, schema.Errorf(schema.CodeUnauthorized, "send Authorization: Bearer TOKEN; a URL can carry only a ticket")
		}
	}
	if strings.HasPrefix(shown, ticketMark) {
		return g.redeem(shown)
	}
	found, err := g.options.Tokens.find(token{secret: shown}.id(), g.options.Log)
	if err != nil || !hmac.Equal([]byte(found.secret), []byte(shown)) {
		return caller{}, cmp.Or[error](err, errUnauthorized)
	}
	return caller{found.Access, found, time.Now().Add(maxTicketLife)}, nil
}

func (g *Gateway) redeem(ticket string) (caller, error) {
	body, signature, _ := strings.Cut(ticket, ".")
	data, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(body, ticketMark)) // then the signature differs
	var says claims
	_ = json.Unmarshal(data, &says) // likewise
	signer, err := g.options.Tokens.find(says.Token, g.options.Log)
	if err != nil || !hmac.Equal([]byte(signer.sign(body)), []byte(signature)) {
		return caller{}, cmp.Or[error](err, errUnauthorized)
	}
	if time.Now().Unix() >= says.Expires {
		return caller{}, schema.Errorf(schema.CodeUnauthorized, "the ticket has expired")
	}
	access, err := caller{Access: signer.Access}.narrow(says.Access)
	if err != nil {
		return caller{}, schema.Errorf(schema.CodeUnauthorized, "the ticket allows more than its token now does")
	}
	return caller{access, signer, time.Unix(says.Until, 0)}, nil
}

// narrow fills in what is asked for from what the caller has, and refuses more.
func (c caller) narrow(asked schema.Access) (schema.Access, error) {
	asked = schema.Access{Scope: cmp.Or(asked.Scope, c.Scope), Prefix: cmp.Or(asked.Prefix, c.Prefix)}
	return asked, cmp.Or(asked.Validate(), c.may(asked.Scope), c.reaches(asked.Prefix))
}

func (c caller) may(scope schema.Scope) error {
	if scope == schema.ScopeWrite && c.Scope != schema.ScopeWrite {
		return schema.Errorf(schema.CodeForbidden, "this token may only read")
	}
	return nil
}

func (c caller) reaches(session string) error {
	if !strings.HasPrefix(session, c.Prefix) {
		return schema.Errorf(schema.CodeForbidden, "this token is only for sessions whose ids begin with %q", c.Prefix)
	}
	return nil
}

// reachesAllOf checks the other sessions that a command names.
func (c caller) reachesAllOf(request schema.Request) (err error) {
	if source := request.Settings().ForkOf; source != "" {
		err = c.reaches(source)
	}
	switch command := request.Command.(type) {
	case *schema.TerminalTransfer:
		err = c.reaches(command.To)
	case *schema.Message:
		for _, block := range command.Content {
			if block.Blob != nil {
				err = cmp.Or(err, c.reaches(block.Blob.ID))
			}
		}
	}
	return err
}

func (g *Gateway) makeTicket(x *exchange) error {
	var request schema.TicketRequest
	body, err := x.body(schema.MaxMetadataSize)
	if err := cmp.Or(err, schema.Decode(body, &request)); err != nil {
		return err
	}
	if request.TTL < 0 || float64(request.TTL) > maxTicketLife.Seconds() {
		return schema.Errorf(schema.CodeInvalid, `"ttl" must be from 0 to %.0f seconds`, maxTicketLife.Seconds())
	}
	access, err := x.caller.narrow(request.Access)
	if err != nil {
		return err
	}
	expires := time.Now().Add(cmp.Or(request.TTL.Duration(), defaultTicketLife))
	if expires.After(x.caller.until) {
		expires = x.caller.until
	}
	return answer(x, http.StatusCreated, x.caller.token.issue(access, expires, expires))
}

// hold keeps a stream open until the gateway drains, its caller's access changes or
// a heartbeat fails. The context's cause says which.
func (g *Gateway) hold(x *exchange, heartbeat func(context.Context) error) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(x.Context())
	stop := context.AfterFunc(g.draining, func() { cancel(errDraining) })
	var checks sync.WaitGroup
	// They are apart, so that a reader cannot put off the one by holding up the other.
	for _, check := range []func(context.Context) error{heartbeat, func(context.Context) error {
		now, err := g.identify(x.Request)
		if err == nil && now.Access != x.caller.Access {
			return errUnauthorized
		}
		return err
	}} {
		checks.Go(func() {
			for tick := time.Tick(g.pace.heartbeat); ctx.Err() == nil; {
				select {
				case <-ctx.Done():
				case <-tick:
					if err := check(ctx); err != nil {
						cancel(err)
					}
				}
			}
		})
	}
	return ctx, func() {
		stop()
		cancel(nil)
		checks.Wait()
	}
}
