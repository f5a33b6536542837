package consent

import (
	"math"
	"strconv"
	"strings"

	"hushtally.example/hushtally/internal/manifest"
)

// Notice returns the text with which an app asks. It is the same in every library.
func Notice(asked manifest.Manifest) string {
	bounds := Of(asked)
	lines := []string{"May this app send usage statistics? Your device adds random noise to each answer before sending it. " +
		"The server also sees your network address. You can withdraw at any time.", ""}
	for _, metric := range asked.Metrics {
		line := "- " + metric.Name
		if metric.Description != "" {
			line += ": " + metric.Description
		}
		lines = append(lines, line)
	}
	lines = append(lines, "", "Epsilon measures what answers can reveal, and smaller is more private. It is at most "+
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

func roundedUp(epsilon float64) string {
	return strconv.FormatFloat(math.Ceil(float64(epsilon*100)-1e-6)/100, 'f', -1, 64)
}
