package meter

import "math"

// A regression is the least-squares line through the points that were added. The line is
// undefined unless their x differ.
type regression struct {
	n, x, y, xx, xy, yy float64 // sums over the points
}

func (r *regression) add(x, y float64) {
	*r = regression{r.n + 1, r.x + x, r.y + y, r.xx + x*x, r.xy + x*y, r.yy + y*y}
}

// These are the variances and the covariance, times n squared.
func (r *regression) spreadX() float64  { return r.n*r.xx - r.x*r.x }
func (r *regression) spreadY() float64  { return r.n*r.yy - r.y*r.y }
func (r *regression) together() float64 { return r.n*r.xy - r.x*r.y }

func (r *regression) slope() float64      { return r.together() / r.spreadX() }
func (r *regression) intercept() float64  { return (r.y - r.slope()*r.x) / r.n }
func (r *regression) meanY() float64      { return r.y / r.n }
func (r *regression) deviationX() float64 { return math.Sqrt(r.spreadX()) / r.n }

// rSquared is zero where y does not vary.
func (r *regression) rSquared() float64 {
	if r.spreadY() <= 0 {
		return 0
	}
	return min(r.together()*r.together()/(r.spreadX()*r.spreadY()), 1)
}
