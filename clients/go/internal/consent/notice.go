package consent

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"hushtally.example/hushtally/internal/manifest"
)

// Notice returns the text with which an app asks. It is the same in every library.
func Notice(asked manifest.Manifest) string {
	bounds := Of(asked)
	if asked.Relay != nil {
		return relayedNotice(asked, bounds)
	}
	lines := []string{"May this app send usage statistics? Your device adds random noise to each answer before sending it. " +
		"The server also sees your network address. You can withdraw at any time.", questions(asked)}
	lines = append(lines, "Epsilon measures what answers can reveal, and smaller is more private. It is at most "+
		roundedUp(bounds.Epsilon)+" for one report, and "+roundedUp(bounds.DeviceEpsilon)+" in a year. "+
		"An update may ask other questions within the same limits, and can add to that year's total.")
	if bounds.Segments {
		lines = append(lines, "Some reports name a group, such as the app's version, without noise.")
	}
	if bounds.Optional {
		lines = append(lines, "Some reports show, without noise, that you had an answer.")
	}
	if bounds.Linkable {
		lines = append(lines, "Some reports can show that they came from one device, and when a setting changed.")
	}
	return strings.Join(lines, "\n")
}

func relayedNotice(asked manifest.Manifest, bounds Bounds) string {
	budget := asked.Relay.Budget
	lines := []string{
		"May this app send usage statistics? Your device adds random noise to each answer, encrypts it, and sends it to a relay at " +
			asked.Relay.Address.Host() + ". You can withdraw at any time.",
		questions(asked),
		"The relay cannot read your answers. It sees your network address, the time and which questions you answer, " +
			"and can link your reports to each other. " +
			"It mixes everyone's answers with made-up ones, and we get only that mixture. Everyone else sees only totals with more noise.",
		fmt.Sprintf("Epsilon measures what answers can reveal, and smaller is more private. For what we or anyone who reads the totals "+
			"can learn about whether you took part, it is at most %s for each %s. "+
			"It is at most %s for telling two of your answers apart, which the relay can also try from the totals, "+
			"and for whether you took part while the relay turns reports away. Each limit holds except with a chance of 1 in %d.",
			roundedUp(budget.Epsilon), span(budget.Per), roundedUp(budget.ChangedEpsilon()), odds(asked)),
		"If we and the relay work together, only your device's noise protects you. Epsilon is then at most " +
			roundedUp(bounds.Epsilon) + " for one report, and " + roundedUp(bounds.DeviceEpsilon) + " in a year.",
		"An update may ask other questions within the same limits, and can add to these totals.",
	}
	if bounds.Segments {
		lines = append(lines, "The relay also sees a group, such as the app's version, without noise.")
	}
	if bounds.Linkable {
		lines = append(lines, "If we and the relay work together, some reports can show that they came from one device, and when a setting changed.")
	}
	return strings.Join(lines, "\n")
}

// odds keeps a hundredth spare, for the slack in the budget's check and for a cover that is cut at zero.
func odds(asked manifest.Manifest) int64 {
	budget, envelopes := asked.Relay.Budget, 0.0
	for _, metric := range asked.Metrics {
		envelopes += metric.EnvelopesIn(budget.Per)
	}
	return max(1, int64(0.99/max(budget.Delta, 1e-15, envelopes*1e-18)+1e-6))
}

// questions has an empty line at each end.
func questions(asked manifest.Manifest) string {
	lines := []string{""}
	for _, metric := range asked.Metrics {
		line := "- " + metric.Name
		if metric.Description != "" {
			line += ": " + metric.Description
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + "\n"
}

func span(seconds int64) string {
	count, unit := seconds, "second"
	for at, length := range []int64{60, 3600, 86400} {
		if seconds%length == 0 {
			count, unit = seconds/length, []string{"minute", "hour", "day"}[at]
		}
	}
	if count == 1 {
		return unit
	}
	return fmt.Sprintf("%d %ss", count, unit)
}

func roundedUp(epsilon float64) string {
	return strconv.FormatFloat(math.Ceil(float64(epsilon*100)-1e-6)/100, 'f', -1, 64)
}
