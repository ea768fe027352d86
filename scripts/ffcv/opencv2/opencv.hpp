// The stock header includes every module of OpenCV. FFCV only resizes.
#include <opencv2/imgproc.hpp>
