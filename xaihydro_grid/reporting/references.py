"""The works that a methods paragraph may cite, in the order of a reference list."""

REFERENCES = {
    "Apley and Zhu, 2020": "Apley, D. W. and Zhu, J. (2020). Visualizing the effects of predictor variables "
    "in black box supervised learning models. Journal of the Royal Statistical Society B, 82, 1059–1086.",
    "Benjamini and Hochberg, 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery "
    "rate: a practical and powerful approach to multiple testing. Journal of the Royal Statistical "
    "Society B, 57, 289–300.",
    "Biecek and Burzykowski, 2021": "Biecek, P. and Burzykowski, T. (2021). Explanatory Model Analysis. "
    "Chapman and Hall/CRC.",
    "Breiman, 2001": "Breiman, L. (2001). Random forests. Machine Learning, 45, 5–32.",
    "Cappelli and Grimaldi, 2023": "Cappelli, F. and Grimaldi, S. (2023). Feature importance measures for "
    "hydrological applications: insights from a virtual experiment. Stochastic Environmental Research and "
    "Risk Assessment, 37, 4921–4939.",
    "Friedman, 2001": "Friedman, J. H. (2001). Greedy function approximation: a gradient boosting machine. "
    "Annals of Statistics, 29, 1189–1232.",
    "Gupta et al., 2009": "Gupta, H. V., Kling, H., Yilmaz, K. K. and Martinez, G. F. (2009). Decomposition "
    "of the mean squared error and NSE performance criteria: implications for improving hydrological "
    "modelling. Journal of Hydrology, 377, 80–91.",
    "Islam et al., 2026": "Islam, S., Ali, S. and Kaushal, R. (2026). xaiHydro: Explainable AI Tools for "
    "Hydro-Climate Modelling. R package.",
    "Künsch, 1989": "Künsch, H. R. (1989). The jackknife and the bootstrap for general stationary "
    "observations. Annals of Statistics, 17, 1217–1241.",
    "Lundberg and Lee, 2017": "Lundberg, S. M. and Lee, S.-I. (2017). A unified approach to interpreting "
    "model predictions. Advances in Neural Information Processing Systems, 30.",
    "Lundberg et al., 2020": "Lundberg, S. M. et al. (2020). From local explanations to global understanding "
    "with explainable AI for trees. Nature Machine Intelligence, 2, 56–67.",
    "Nadeau and Bengio, 2003": "Nadeau, C. and Bengio, Y. (2003). Inference for the generalization error. "
    "Machine Learning, 52, 239–281.",
    "Nash and Sutcliffe, 1970": "Nash, J. E. and Sutcliffe, J. V. (1970). River flow forecasting through "
    "conceptual models part I: a discussion of principles. Journal of Hydrology, 10, 282–290.",
    "Ribeiro et al., 2016": "Ribeiro, M. T., Singh, S. and Guestrin, C. (2016). “Why should I trust you?” "
    "Explaining the predictions of any classifier. Proceedings of the 22nd ACM SIGKDD Conference, 1135–1144.",
    "Štrumbelj and Kononenko, 2014": "Štrumbelj, E. and Kononenko, I. (2014). Explaining prediction models "
    "and individual predictions with feature contributions. Knowledge and Information Systems, 41, 647–665.",
    "Sundararajan et al., 2017": "Sundararajan, M., Taly, A. and Yan, Q. (2017). Axiomatic attribution for "
    "deep networks. Proceedings of the 34th International Conference on Machine Learning, 3319–3328.",
    "Wilks, 2016": "Wilks, D. S. (2016). “The stippling shows statistically significant grid points”: how "
    "research results are routinely overstated and overinterpreted, and what to do about it. Bulletin of "
    "the American Meteorological Society, 97, 2263–2273.",
}
