package postoffice

import (
	"crypto/subtle"
	"errors"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"nightmail/internal/postoffice/mailstore"
)

var (
	errWrongLogin = errors.New("wrong user name or password")
	errThrottled  = errors.New("too many wrong passwords: wait a minute, then try again")
)

// login checks a password for both protocols.
func (o *Office) login(remote net.Addr, name, password string) (mailstore.User, error) {
	// The bot's password cannot be guessed, and nobody's mistakes may lock the bot out.
	address := untagged(loginAddress(name, o.bot.Address))
	if address == o.bot.Address && subtle.ConstantTimeCompare([]byte(password), []byte(o.BotPassword)) == 1 {
		return o.bot, nil
	}
	user, err := o.Store.User(address)
	if err != nil && !errors.Is(err, mailstore.ErrNotFound) {
		return mailstore.User{}, err
	}
	// Unknown names count apart, so that the throttle does not tell who exists.
	err = o.throttle.try(o.now(), network(remote), address[:min(len(address), maxAddressBytes)], func() bool { return user.HasPassword(password) })
	if errors.Is(err, errWrongLogin) {
		// An unknown name is not logged: it may be a password typed into the wrong field.
		o.logger.Warn("wrong login at the post office", "user", user.Address, "client", remote.String())
	}
	if err != nil {
		return mailstore.User{}, err
	}
	return user, nil
}

// current reports a session whose user was removed or given a new password.
func (o *Office) current(user mailstore.User) error {
	now, err := o.Store.User(user.Address)
	if errors.Is(err, mailstore.ErrNotFound) || err == nil && now != user {
		return errWrongLogin
	}
	return err
}

// network stands for one client, which under IPv6 can pick among a whole /64.
func network(remote net.Addr) netip.Prefix {
	ip, bits := remote.(*net.TCPAddr).AddrPort().Addr().Unmap(), 64
	if ip.Is4() {
		bits = 32
	}
	return netip.PrefixFrom(ip, bits).Masked()
}

// A limit allows a burst of wrong passwords, and then one in each interval.
type limit struct {
	burst    int
	interval time.Duration
}

var (
	perAccount = limit{burst: 5, interval: time.Minute}
	perClient  = limit{burst: 30, interval: 10 * time.Second}
)

// throttle slows guessing by client, so a guesser cannot lock out users elsewhere.
type throttle struct {
	// mu is held while hashing: that bounds its memory, and guesses in parallel count like any others.
	mu sync.Mutex
	// forgiven holds the time at which a counter's failures will all have lapsed.
	forgiven map[counter]time.Time
}

type counter struct {
	limit
	client  netip.Prefix
	account string
}

func (t *throttle) try(now time.Time, client netip.Prefix, account string, correct func() bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.forgiven, func(_ counter, at time.Time) bool { return !at.After(now) })
	counters := []counter{{perAccount, client, account}, {perClient, client, ""}}
	for _, c := range counters {
		if t.forgiven[c].After(now.Add(time.Duration(c.burst-1) * c.interval)) {
			return errThrottled
		}
	}
	if correct() {
		return nil
	}
	if t.forgiven == nil {
		t.forgiven = map[counter]time.Time{}
	}
	for _, c := range counters {
		if _, counting := t.forgiven[c]; !counting {
			t.forgiven[c] = now
		}
		t.forgiven[c] = t.forgiven[c].Add(c.interval)
	}
	return errWrongLogin
}
